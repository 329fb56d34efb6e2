"""Numba kernels on bit-packed shots, for any number of qubits."""
