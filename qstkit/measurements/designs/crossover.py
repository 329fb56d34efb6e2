"""The shots below which the default design and the default solver are those of a tensor network."""

#: The most settings of a default design.
MAX_DEFAULT_SETTINGS = 2000
# A dense fit of N shots has an infidelity of about 2ⁿ/N or more. See `benchmarks.tensor_network`.
MIN_TENSOR_QUBITS, _MAX_SHOTS_PER_AMPLITUDE = 10, 32


def supports_dense_fit(n: int, shots: float) -> bool:
    """Return whether ``shots`` are enough for a dense factor of ``n`` qubits.

    That takes 4 shots for each amplitude at 10 qubits, doubling up to 32 from 13 qubits on. Small
    systems stay dense with few shots, since that fit is fast and holds any entanglement.
    """
    return n < MIN_TENSOR_QUBITS or shots >= min(2 ** (n - 8), _MAX_SHOTS_PER_AMPLITUDE) * 2**n
