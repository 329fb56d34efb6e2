"""The result of a fit of process counts."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from qstkit.analysis.process import summary, values
from qstkit.analysis.result import FitResult
from qstkit.analysis.values import describe_solver_run
from qstkit.circuits.channels import ProcessTarget, convert_to_channel
from qstkit.data import ProcessCounts
from qstkit.errors import DataError
from qstkit.estimation import Estimate
from qstkit.estimation.process.error_split import ErrorSplit, estimate_error_split
from qstkit.estimation.process.estimator import ChannelEstimator
from qstkit.estimation.process.ptm import PtmEstimate
from qstkit.kernels.threads import limit_threads
from qstkit.likelihoods import Likelihood
from qstkit.solvers.solution import Solution
from qstkit.states.channel import ChannelState
from qstkit.storage import Record

if TYPE_CHECKING:
    from qiskit.quantum_info import Choi


class ProcessReconstruction(FitResult):
    """A fitted channel, with estimates of the process that was measured.

    `fidelity` is the process fidelity, and `purity` that of the Choi state. For lossy data the
    estimates describe the shots that were kept. The estimates come from the counts, so they depend
    on neither the solver nor its Kraus rank.

    Attributes:
        n: The number of output qubits.
        input_count: The number of input qubits.
    """

    _subject = "process"

    data: ProcessCounts
    state: ChannelState
    _estimator: ChannelEstimator

    def __init__(
        self, likelihood: Likelihood, solution: Solution, solver: str, seconds: float, seed: int
    ) -> None:
        super().__init__(likelihood, solution, solver, seconds, seed)
        self.n, self.input_count = self.state.output_count, self.state.input_count

    @property
    def rank(self) -> int:
        """The Kraus rank, without the white noise."""
        return self.state.rank

    @property
    def factor(self) -> NDArray[np.complex128]:
        """U in the Choi state ``UU† + floor·I/D``, shape (D, rank) with ``D = d_in·d_out``."""
        return self.state.choi.factor

    @property
    def floor(self) -> float:
        """The weight of the completely depolarizing channel."""
        return self.state.choi.floor

    def eigenvalues(self) -> NDArray[np.float64]:
        """Return the `rank` largest eigenvalues of the Choi state; all others are ``floor/D``."""
        return self.state.choi.weights + self.floor / len(self.factor)

    @cached_property
    def _map(self) -> ChannelState:
        """The fit, in which an unknown rate is set so that the best input always succeeds."""
        if self.data.has_known_trials:
            return self.state
        inputs = self.state.select_subsystems(range(self.n, len(self.dims)))
        largest = np.linalg.eigvalsh(inputs.to_matrix())[-1]
        return ChannelState(self.state.choi, self.input_count, 1 / (largest * 2**self.input_count))

    @cached_property
    def kraus_operators(self) -> NDArray[np.complex128]:
        """Orthogonal Kraus operators of the fit, the largest first; shape (count, d_out, d_in)."""
        return self._map.compute_kraus_operators()

    def choi_matrix(self) -> NDArray[np.complex128]:
        """Expand the fitted channel.

        Returns:
            ``Σ |i⟩⟨j| ⊗ E(|i⟩⟨j|)``, shape (D, D). Its trace is d_in unless shots are lost.

        Raises:
            DataError: If it exceeds the memory.
        """
        return self.state.to_matrix() * (2**self.input_count * (self._map.success or 1))

    def to_qiskit(self) -> Choi:
        """Convert the fitted channel to Qiskit's type, from which ``PTM`` or ``Chi`` converts it.

        Returns:
            `choi_matrix` as a ``Choi``.

        Raises:
            DataError: If it exceeds the memory.
        """
        from qiskit.quantum_info import Choi

        return Choi(self.choi_matrix(), (2,) * self.input_count, (2,) * self.n)

    def resolve_target(self, target: ProcessTarget | None = None) -> ChannelState:
        """Return a target as a channel on the measured qubits.

        Args:
            target: A circuit, a gate or its name, a Qiskit operator or channel, another fit, or an
                array: a unitary, a list of Kraus operators or a Choi matrix. None is the circuit
                that the data carry.

        Returns:
            The channel.

        Raises:
            DataError: If there is no target, or it is not a process on these qubits.
        """
        if target is None and (target := self.data.circuit) is None:
            raise DataError("these data carry no circuit, so a target must be given")
        target = target.state if isinstance(target, FitResult) else target
        qubits = self.data.input_qubits, self.data.origin.qubits
        return convert_to_channel(target, self.input_count, self.n, *qubits)

    def estimate_gate_fidelity(self, target: ProcessTarget | None = None) -> Estimate:
        """Estimate the average gate fidelity, ``(d·F + 1)/(d + 1)`` for the process fidelity F.

        Args:
            target: A unitary process, as for `resolve_target`.

        Returns:
            The mean fidelity of the outputs over all pure inputs.

        Raises:
            DataError: If the target is missing, invalid or not unitary.
        """
        return values.convert_to_gate_fidelity(
            self._estimate_fidelity(self._resolve_unitary(target)), self.n
        )

    @limit_threads()
    def estimate_raw_fidelity(self, target: ProcessTarget | None = None) -> Estimate:
        """Estimate the process fidelity as if preparation and readout were perfect.

        Args:
            target: As for `resolve_target`.

        Returns:
            The estimate, within [0, 1].

        Raises:
            DataError: If the target is missing or invalid.
        """
        raw = self._estimator.with_data(self.data.drop_calibration())
        return raw.estimate_fidelity(self.resolve_target(target)).clip_to_range(0.0, 1.0)

    @overload
    def estimate_ptm(self) -> PtmEstimate: ...
    @overload
    def estimate_ptm(self, row: str | int, column: str | int) -> Estimate: ...
    @limit_threads()
    def estimate_ptm(self, row: Any = None, column: Any = None) -> PtmEstimate | Estimate:
        """Estimate the Pauli transfer matrix ``tr(P E(Q)) / d_in``, or one entry of it.

        The estimates are unbiased, so noise can take them outside [−1, 1].

        Args:
            row: The output Pauli P, as a label or as an index in Qiskit's order.
            column: The input Pauli Q, likewise.

        Returns:
            That entry or, without arguments, all entries.

        Raises:
            DataError: If ``row`` or ``column`` is invalid.
        """
        matrix = self._estimator.ptm
        return matrix if row is None and column is None else matrix[row, column]

    @limit_threads()
    def estimate_unitarity(self) -> Estimate:
        """Estimate the unitarity, which is 1 for any unitary and needs no target.

        Returns:
            The mean square of the singular values of the transfer matrix's traceless block.
        """
        return self._estimator.estimate_unitarity().clip_to_range(0.0, 1.0)

    @limit_threads()
    def estimate_success_probability(self) -> Estimate:
        """Estimate the probability that a maximally mixed input gives a count.

        Returns:
            The estimate, which is 1 for data without loss.

        Raises:
            DataError: If the data are lossy and their trials are not known.
        """
        if not self.data.has_known_trials:
            raise DataError("the probability of success needs the trials; pass them to with_loss")
        if self.data.trials is None:
            return Estimate.from_variance(1.0, 0.0)
        return self._estimator.estimate_success().clip_to_range(0.0, 1.0)

    @limit_threads()
    def estimate_error_split(self, target: ProcessTarget | None = None) -> ErrorSplit:
        """Split the error into coherent Pauli rotations and stochastic Pauli rates.

        Args:
            target: A unitary process, as for `resolve_target`.

        Returns:
            The angle and the rate of each Pauli, and the infidelity of each kind.

        Raises:
            DataError: If the target is missing, invalid or not unitary.
        """
        unitary, estimator = self._resolve_unitary(target), self._estimator
        scale = self.goodness.variance_scale
        return estimate_error_split(estimator.linear, estimator.state, unitary, scale)

    def _resolve_unitary(self, target: ProcessTarget | None) -> ChannelState:
        channel = self.resolve_target(target)
        if not channel.is_unitary:
            raise DataError(
                f"the target must be unitary, got a map from {self.input_count} to {self.n} qubits "
                f"that is {channel.describe()['text']}"
            )
        return channel

    def estimate_error_budget(self, target: Any = None) -> Any:
        """Reject the call, since a process has `estimate_error_split` instead.

        Args:
            target: Unused.

        Returns:
            Never.

        Raises:
            DataError: Always.
        """
        raise DataError("a process has no error budget; call estimate_error_split")

    @limit_threads()
    def to_dict(self, target: ProcessTarget | None = None) -> dict[str, Any]:
        """Collect the results, from which the summary and the report are written.

        Args:
            target: As for `resolve_target`. Without any target there is no fidelity.

        Returns:
            Plain JSON values. ``rotations`` and ``rates`` list the significant error terms.

        Raises:
            DataError: If ``target`` is invalid.
        """
        return values.collect_process_results(self, target)

    def _format_rows(self, results: Record) -> list[tuple[str, str]]:
        return summary.format_process_rows(results)

    def _format_size(self) -> str:
        return summary.format_qubit_counts(self.input_count, self.n)

    def list_report_plots(self) -> list[str]:
        """Return the kinds of plot that the report shows, in their order."""
        kinds = [
            "ptm",
            "chi",
            *["errors"] * (self.n == self.input_count <= values.MAX_SPLIT_QUBITS),
        ]
        return [*kinds, "spectrum", "residuals", *["convergence"] * (len(self.history) > 2)]

    def __repr__(self) -> str:
        return summary.format_process_headline(describe_solver_run(self), self.state)
