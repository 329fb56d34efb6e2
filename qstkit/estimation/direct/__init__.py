"""Estimators that need no fit, for any number of qubits."""
