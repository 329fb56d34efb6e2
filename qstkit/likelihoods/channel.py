"""The multinomial likelihood of a channel, with preparation and readout errors inside it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qstkit import kernels
from qstkit.arrays import iterate_slices
from qstkit.data import ProcessCounts
from qstkit.data.process.input_states import convert_to_matrices
from qstkit.data.process.spam import resample_calibrations
from qstkit.kernels import Array, sampling
from qstkit.kernels.channels.grid import GridChannelOperator
from qstkit.kernels.channels.operators import (
    DenseChannelOperator,
    KrausRowOperator,
    count_input_terms,
)
from qstkit.kernels.channels.transfer import TransferLayout
from qstkit.kernels.reference import GPU_BLOCK, evaluate_poisson
from qstkit.likelihoods.base import DevianceStatistics, FitContext, Likelihood, Resources
from qstkit.likelihoods.deviance import compute_deviance
from qstkit.likelihoods.process_design import ProcessDesign
from qstkit.likelihoods.registry import register_likelihood
from qstkit.states.channel import ChannelState

_MAX_DENSE_QUBITS, _MAX_GRID_CELLS, _MAX_GPU_GRID_CELLS = 3, 2**26, 2**28
# The speed of a GPU over that of the CPU, in `estimate_evaluation_cost`.
_GPU_SPEEDUP = 30
# Above this many shots of a row, single precision would blur the rarest outcomes.
_MAX_SINGLE_PRECISION_SHOTS = 2**18
_BLOCK_CELLS = 2**16


@register_likelihood(ProcessCounts, ChannelState)
class ChannelLikelihood(Likelihood[ChannelState, Array, float]):
    """The likelihood of `ProcessCounts`, in the factor and the floor of the Choi state.

    For lossy data both are scaled by the probability of success, and a lost shot is one more
    outcome. It also has the least squares and the back-projection of `FactorLikelihood`.

    Attributes:
        design: The linear relation between transfer matrices and this rank's rows.
        mean_success: The fraction of the trials that gave a count; None if no shot is lost.
        estimator_cache: The linear estimator around each fit, which may hold refits.
    """

    data: ProcessCounts

    def __init__(self, data: ProcessCounts, fit_context: FitContext) -> None:
        super().__init__(data, fit_context)
        used_letters = self.group.sum_array(data.used_letters.astype(np.int64)) > 0
        self._needs_double = self.group.holds_on_any_rank(self.estimate_resources(data)[2])
        self.design = ProcessDesign(
            data, used_letters, self.row_count, self._needs_double, self.context.xp
        )
        self.complete = self.design.row_weight == 1
        self.information = self.group.sum_scalar(float(data.shots.sum()))
        trial_count = self.group.sum_scalar(float(data.attempts.sum()))
        self.mean_success = None if data.trials is None else self.information / trial_count
        self.estimator_cache: dict[ChannelState, Any] = {}
        free_count = 2**data.n - (data.trials is None)
        self.size = min(self.row_count * free_count, self.d**2 - 1)

    @classmethod
    def estimate_resources(cls, data: ProcessCounts) -> Resources:
        """See `Likelihood`. The workload is 0, so that only ``device="gpu"`` selects a GPU."""
        needs_double = data.attempts.max() > _MAX_SINGLE_PRECISION_SHOTS or data.trials is not None
        return Resources(0, 12 * data.table.size + 4 ** len(data.dims), bool(needs_double))

    @cached_property
    def _operator_context(self) -> kernels.ComputeContext:
        """Three qubits need no compiled kernel, but gain from single precision."""
        is_single = len(self.dims) > 4 and not self._needs_double
        return replace(self.context, real=np.float32) if is_single else self.context

    @cached_property
    def _states(self) -> NDArray[np.complex128]:
        return convert_to_matrices(self.data.spam.physical_vectors)

    @cached_property
    def _operator(self) -> DenseChannelOperator | KrausRowOperator:
        data = self.data
        is_small = max(data.n, data.input_count) <= _MAX_DENSE_QUBITS
        cls = DenseChannelOperator if is_small else KrausRowOperator
        context = self._operator_context if is_small else self.context
        return cls(self._states, data.inputs, data.settings.to_codes(), data.spam.readout, context)

    @cached_property
    def _grid_operator(self) -> GridChannelOperator:
        data, readout = self.data, self.data.spam.readout
        rows = data.inputs, data.settings.to_codes(), data.table
        matrices = None if readout is None else readout.matrices
        return GridChannelOperator(data.spam.physical_vectors, *rows, matrices, self.context)

    @cached_property
    def _min_grid_rank(self) -> float:
        """The rank from which the grid is faster than the rows, by their measured costs."""
        data, readout = self.data, self.data.spam.readout
        cell_count = int(data.used_letters.sum(axis=1).prod()) * 6**data.n
        is_supported = data.trials is None and not (readout and readout.correlated)
        max_cell_count = _MAX_GPU_GRID_CELLS if self.context.on_gpu else _MAX_GRID_CELLS
        if not is_supported or data.n <= _MAX_DENSE_QUBITS or cell_count > max_cell_count:
            return np.inf
        row_cost = len(data) * count_input_terms(self._states, data.inputs) * (500 + self.d / 4)
        return (cell_count + 10 * self.d**2) / row_cost

    def estimate_evaluation_cost(self, rank: int) -> float:
        """Return the approximate nanoseconds of a gradient at ``rank`` on all ranks' rows."""
        term_count = count_input_terms(self._states, self.data.inputs)
        row_cost = self.row_count * term_count * (500 + self.d / 4)
        if self._min_grid_rank < np.inf:
            cost = row_cost * min(rank, self._min_grid_rank) + self.d**2 * rank / 4
        else:
            cost = row_cost * rank * (max(self.n, self.data.input_count) > _MAX_DENSE_QUBITS)
        return cost / _GPU_SPEEDUP if self.context.on_gpu else cost

    @cached_property
    def _cells(self) -> tuple[Array, Array, Array | None]:
        """The counts and the attempts ``[row, outcome]``, and any lost shots, on the device."""
        data, as_real = self.data, self._operator_context.as_real
        lost = None if data.trials is None else as_real((data.trials - data.shots)[:, None].clip(0))
        return as_real(data.table), as_real(data.attempts[:, None].repeat(2**data.n, axis=1)), lost

    def _evaluate_cells(self, probabilities: Array, rows: slice) -> tuple[Array, Array]:
        counts, attempts, lost = self._cells
        terms, derivatives = evaluate_poisson(probabilities, counts[rows], attempts[rows])
        if lost is None:
            return terms.sum(dtype=float), derivatives
        remainders = 1 - probabilities.sum(axis=1, keepdims=True)
        lost_terms, lost_derivatives = evaluate_poisson(remainders, lost[rows], attempts[rows, :1])
        return terms.sum(dtype=float) + lost_terms.sum(dtype=float), derivatives - lost_derivatives

    def convert_state(self, state: ChannelState) -> tuple[Array, float]:
        """See `Likelihood`."""
        scale = state.success or 1.0
        return self.context.as_factor(state.choi.factor * scale**0.5), state.choi.floor * scale

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """See `Likelihood`."""
        if factor.shape[1] >= self._min_grid_rank:
            return self._grid_operator.evaluate_negative_log_likelihood(factor, floor)
        return self._operator.evaluate_loss(factor, floor, self._evaluate_cells)

    def estimate_density_matrix(self) -> Array:
        """Return this rank's term of the linear inversion of the Choi state, with its trace."""
        layout = TransferLayout(self.data.input_count, self.n, self.design.context)
        table = layout.convert_to_table(self.design.invert_frequencies(self.design.frequencies))
        return kernels.convert_pauli_table_to_matrix(self.context.xp.asarray(table))

    @cached_property
    def _traceless_estimate(self) -> Array:
        """The linear inversion of complete data on all ranks, at trace 1, minus ``I/D``."""
        matrix = self.group.sum_array(kernels.to_host(self.estimate_density_matrix()))
        return self.context.as_factor(matrix / matrix.trace().real - np.eye(self.d) / self.d)

    @cached_property
    def _residual_weights(self) -> tuple[Array, float]:
        """The frequencies at trace 1, and the weight of their squared residuals."""
        frequencies = self.design.frequencies / (self.mean_success or 1)
        weight = 2**self.n / (2 * self.row_count)
        return self._operator_context.as_real(frequencies), weight

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """See `FactorLikelihood`. The floor is ``1 − ‖factor‖²``."""
        xp = self.context.xp
        floor = 1 - float(xp.vdot(factor, factor).real)
        if self.complete:
            residual = factor @ factor.conj().T - self._traceless_estimate
            residual.reshape(-1)[:: self.d + 1] += (floor - 1) / self.d
            loss = float(xp.vdot(residual, residual).real) / 4
            return loss / self.group.size, residual @ factor / self.group.size
        frequencies, weight = self._residual_weights

        def evaluate_squares(probabilities: Array, rows: slice) -> tuple[Array, Array]:
            residuals = probabilities - frequencies[rows]
            return weight / 2 * (residuals * residuals).sum(dtype=float), weight * residuals

        loss, gradient, floor_derivative = self._operator.evaluate_loss(
            factor, floor, evaluate_squares
        )
        return loss, gradient - 2 * floor_derivative * factor

    def apply_backprojection(self, vectors: Array) -> Array:
        """See `FactorLikelihood`."""
        if self.complete:
            return self._traceless_estimate @ vectors / self.group.size
        frequencies, weight = self._residual_weights

        def get_weights(probabilities: Array, rows: slice) -> tuple[Any, Array]:
            # Saturation keeps a few probable outcomes from dominating the leading eigenvector.
            saturated = frequencies[rows] / (frequencies[rows] + 2.0**-self.n)
            return 0.0, weight * 2.0 ** (2 - self.n) * (saturated - saturated.mean(axis=1)[:, None])

        return self._operator.evaluate_loss(vectors, 0.0, get_weights)[1]

    def predict_probabilities(self, state: ChannelState) -> Array:
        """Return ``[row, outcome]`` on the device; a lost shot, if any, is the last outcome."""
        transfer = state.compute_transfer(self.design.context) * (state.success or 1)
        table = self.design.predict_probabilities(transfer, self.data.spam.physical_vectors)
        if self.data.trials is None:
            return table
        return self.context.xp.concatenate([table, 1 - table.sum(axis=1, keepdims=True)], axis=1)

    def compute_deviance_statistics(self, state: ChannelState) -> DevianceStatistics:
        """Return the deviance of each row."""
        data, table, xp = self.data, self.predict_probabilities(state), self.context.xp
        table *= xp.asarray(data.attempts[:, None])
        counts = data.table if data.trials is None else np.c_[data.table, data.trials - data.shots]
        blocks = iterate_slices(
            len(data), (GPU_BLOCK if self.context.on_gpu else _BLOCK_CELLS) >> data.n
        )
        return DevianceStatistics(
            *np.hstack([compute_deviance(table[b], xp.asarray(counts[b])) for b in blocks])
        )

    def simulate_data(
        self, state: ChannelState, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """Draw the counts again, with the calibration and the reference."""
        attempts = np.ceil(self.data.attempts).astype(np.int64)
        probabilities = kernels.to_host(self.predict_probabilities(state))
        draw = partial(sampling.sample_multinomial, attempts, probabilities, rng)
        table = self.group.run_in_rank_order(draw, rng)[:, : 2**self.n]
        data = replace(self._get_source_data(), table=table, passes=None)
        return self.with_data(resample_calibrations(data, rng))

    def _get_source_data(self) -> ProcessCounts:
        """Return the argument of the constructor, from which a subclass may derive `data`."""
        return self.data
