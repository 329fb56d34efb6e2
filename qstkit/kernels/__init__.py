"""Measurement operators and their adjoints, on bare arrays. Numba loads on first use."""

from qstkit.kernels.arrays import (
    Array,
    apply_per_qubit,
    apply_walsh_hadamard,
    compute_row_dots,
    get_namespace,
    to_host,
)
from qstkit.kernels.context import ComputeContext
from qstkit.kernels.pauli_operators import (
    PauliListOperator,
    PauliTableOperator,
    compute_pauli_table,
    compute_row_weights,
    convert_pauli_table_to_matrix,
)
from qstkit.kernels.setting_operators import (
    MAX_DENSE_EFFECT_QUBITS,
    BasisRotationOperator,
    DenseEffectOperator,
    PauliExpansionOperator,
    compute_probabilities,
    list_complete_effects,
)

__all__ = [
    "MAX_DENSE_EFFECT_QUBITS",
    "Array",
    "BasisRotationOperator",
    "ComputeContext",
    "DenseEffectOperator",
    "PauliExpansionOperator",
    "PauliListOperator",
    "PauliTableOperator",
    "apply_per_qubit",
    "apply_walsh_hadamard",
    "compute_pauli_table",
    "compute_probabilities",
    "compute_row_dots",
    "compute_row_weights",
    "convert_pauli_table_to_matrix",
    "get_namespace",
    "list_complete_effects",
    "to_host",
]
