"""Classical benchmarks of `qstkit.solvers.core`. Each module with a `main` is one command."""
