"""Single-precision Numba versions of `qstkit.kernels.reference`, for four qubits and up."""

from qstkit.kernels.cpu.batch import run_minibatch_kernel
from qstkit.kernels.cpu.expansion import run_expansion_kernel
from qstkit.kernels.cpu.paulis import run_list_kernel, run_table_kernel
from qstkit.kernels.cpu.product import run_product_kernel
from qstkit.kernels.cpu.settings import run_settings_kernel

__all__ = [
    "run_expansion_kernel",
    "run_list_kernel",
    "run_minibatch_kernel",
    "run_product_kernel",
    "run_settings_kernel",
    "run_table_kernel",
]
