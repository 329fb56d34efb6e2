"""Properties of the prepared state from a fit or a dataset, which is fitted only if needed."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import cast

from qstkit.analysis.direct import effects  # noqa: F401 (it registers its estimator)
from qstkit.analysis.direct.estimator import (
    DirectEstimator,
    convert_to_renyi_entropy,
    create_direct_estimator,
    resolve_compact_target,
)
from qstkit.analysis.fitting import reconstruct
from qstkit.analysis.reconstruction import Reconstruction
from qstkit.analysis.result import FitResult
from qstkit.circuits.targets import Target
from qstkit.data import Dataset
from qstkit.data.pauli_terms import ObservableLike, list_observables
from qstkit.errors import DataError
from qstkit.estimation.direct import entanglement
from qstkit.estimation.direct.bipartite import BipartiteMeasure, MutualInformation, Negativity
from qstkit.estimation.direct.entanglement import EntanglementVerdict
from qstkit.estimation.estimate import Estimate
from qstkit.validation import validate_qubits

type Source = Dataset | FitResult


def _is_process(data: Source) -> bool:
    return hasattr(data, "input_count")


def _create_estimator(data: Source) -> DirectEstimator:
    """Return the estimator of a dataset or of a result's data; that of a fit uses the fit."""
    if _is_process(data):
        raise DataError("data must be those of a state, got a process; see ProcessReconstruction")
    if not isinstance(data, FitResult):
        return create_direct_estimator(cast(Dataset, getattr(data, "data", data)))
    estimator = DirectEstimator(data.data)
    estimator.means, estimator.fit = None, cast(Reconstruction, data)
    return estimator


def estimate_fidelity(data: Source, target: Target | None = None) -> Estimate:
    """Estimate the squared fidelity of the prepared state, on up to 4096 qubits.

    No fit is needed if the settings measure every Pauli of a pure target, come from
    `design_fidelity_settings`, are random, or are a GHZ state's populations and parity scan.

    Args:
        data: A dataset or a fit.
        target: A circuit, a Qiskit state, a vector or a density matrix. None is the target of the
            data's design, or their circuit.

    Returns:
        The estimate within [0, 1]; or, if ``determined`` is false, its bounds.

    Raises:
        DataError: If the target is missing, invalid or of another size.
        UnderdeterminedError: If the data allow any fidelity.
    """
    if _is_process(data):
        return (data if isinstance(data, FitResult) else reconstruct(data)).fidelity(target)
    return _create_estimator(data).estimate_fidelity(target)[0]


def estimate_expectations(
    data: Source, observables: ObservableLike | Iterable[ObservableLike]
) -> list[Estimate]:
    """Estimate expectation values, each Pauli from all shots whose settings measure it.

    Args:
        data: A dataset or a fit.
        observables: Each is a Pauli label whose rightmost letter is qubit 0, a dict of real
            coefficients by label, or a Qiskit ``Pauli`` or ``SparsePauliOp``. For a fit or for
            general measurements, it may also be a Hermitian matrix.

    Returns:
        One estimate for each. Noise and readout correction can take a value past its range.

    Raises:
        DataError: If an observable is invalid, or acts on another number of qubits.
        UnderdeterminedError: If the data allow any value of an observable.
    """
    return _create_estimator(data).estimate_expectations(list_observables(observables))


def estimate_purity(data: Source, qubits: Iterable[int] | None = None) -> Estimate:
    """Estimate ``tr ρ²`` of a subsystem.

    Args:
        data: A dataset or a fit.
        qubits: The subsystem; by default all qubits.

    Returns:
        The estimate within [1/d, 1]; or, if ``determined`` is false, its bounds.

    Raises:
        DataError: If ``qubits`` is empty, out of range or has a repeat.
        UnderdeterminedError: If the data allow any purity.
    """
    if isinstance(data, FitResult) and qubits is None:
        return data.purity()
    estimator = _create_estimator(data)
    n = data.n if isinstance(data, FitResult) else estimator.data.n
    return estimator.estimate_purity(
        validate_qubits("qubits", range(n) if qubits is None else qubits, n)
    )


def estimate_renyi_entropy(data: Source, qubits: Iterable[int] | None = None) -> Estimate:
    """Estimate the second Rényi entropy ``−log₂ tr ρ²`` of a subsystem.

    Args:
        data: A dataset or a fit.
        qubits: The subsystem; by default all qubits.

    Returns:
        The estimate in bits; or, if ``determined`` is false, its bounds.

    Raises:
        DataError: If ``qubits`` is empty, out of range or has a repeat.
        UnderdeterminedError: If the data allow any entropy.
    """
    return convert_to_renyi_entropy(estimate_purity(data, qubits))


def estimate_negativity(data: Source, qubits_a: Iterable[int], qubits_b: Iterable[int]) -> Estimate:
    """Estimate the negativity ``(‖ρ^Γ‖₁ − 1)/2`` between two subsystems; a Bell pair has 1/2.

    Args:
        data: A dataset or a fit.
        qubits_a: One subsystem.
        qubits_b: The other. For a dataset, the two hold at most six qubits together.

    Returns:
        The estimate; or, if ``determined`` is false, its bounds.

    Raises:
        DataError: If a subsystem is empty or out of range, or the two overlap.
        UnderdeterminedError: If the data allow any negativity.
    """
    return _estimate_bipartite(Negativity, data, qubits_a, qubits_b)


def estimate_mutual_information(
    data: Source, qubits_a: Iterable[int], qubits_b: Iterable[int]
) -> Estimate:
    """Estimate ``S(A) + S(B) − S(AB)`` with von Neumann entropies; a Bell pair has 2 bits.

    Args:
        data: A dataset or a fit.
        qubits_a: One subsystem.
        qubits_b: The other. For a dataset, the two hold at most six qubits together.

    Returns:
        The estimate in bits; or, if ``determined`` is false, its bounds.

    Raises:
        DataError: If a subsystem is empty or out of range, or the two overlap.
        UnderdeterminedError: If the data allow any mutual information.
    """
    return _estimate_bipartite(MutualInformation, data, qubits_a, qubits_b)


def _estimate_bipartite(
    measure: type[BipartiteMeasure], data: Source, qubits_a: Iterable[int], qubits_b: Iterable[int]
) -> Estimate:
    estimator = _create_estimator(data)
    dims = data.dims if isinstance(data, FitResult) else estimator.data.dims
    first = validate_qubits("qubits_a", qubits_a, len(dims))
    second = validate_qubits("qubits_b", qubits_b, len(dims))
    if shared := sorted(set(first) & set(second)):
        raise DataError(f"qubits_a and qubits_b must be disjoint, but both have {shared}")
    sizes = (math.prod(dims[qubit] for qubit in part) for part in (first, second))
    return estimator.estimate_bipartite(measure(*sizes), first + second)


def verify_entanglement(data: Source, target: Target | None = None) -> EntanglementVerdict:
    """Test for genuine multipartite entanglement, by the fidelity to a GHZ or graph state.

    Args:
        data: A dataset or a fit.
        target: As for `estimate_fidelity`: a GHZ state, or a connected graph state up to
            single-qubit Clifford gates.

    Returns:
        The verdict, which is true if the entanglement is shown.

    Raises:
        DataError: If ``target`` is another state.
        UnderdeterminedError: If the data allow any fidelity.
    """
    estimator = _create_estimator(data)
    state = resolve_compact_target(estimator.data, target)
    if not entanglement.has_witness(state):
        raise DataError(
            "a fidelity above 1/2 shows genuine multipartite entanglement only for a GHZ state or "
            f"a connected graph state, but the target is another state: {state.describe()['text']}"
        )
    return EntanglementVerdict.from_fidelity(estimator.estimate_fidelity(state)[0])
