"""Accuracy, coverage and speed of `qstkit.solvers.TensorNetwork`."""
