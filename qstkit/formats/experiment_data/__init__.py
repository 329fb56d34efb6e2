"""The counts in Qiskit Experiments' data. Nothing here imports that package."""
