"""Likelihoods of a chain of qubits and their gradients, as array code for NumPy and CuPy.

A *train* is a real array ``[site, left, Pauli, right]`` of shape (n, B, 4, B). The product of one
matrix from each site, between the first unit vector and `create_trace_vector`, is the expectation
value of that Pauli string. B is the square of the bond dimension.
"""
