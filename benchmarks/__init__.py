"""Benchmarks; run one with `python -m benchmarks.NAME [--quick]`."""
