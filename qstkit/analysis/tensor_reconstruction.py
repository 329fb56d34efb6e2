"""The result of a tensor-network fit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.analysis.reconstruction import Reconstruction
from qstkit.analysis.target_description import TargetDescription, name_circuit
from qstkit.circuits.compact_targets import convert_to_compact_state
from qstkit.circuits.targets import Target
from qstkit.errors import DataError
from qstkit.likelihoods.chain_loss import ChainTerms
from qstkit.solvers.solution import Solution
from qstkit.states import StateModel, TensorNetworkState

# A target of up to this many qubits is described by its largest amplitudes.
_MAX_DESCRIBED_QUBITS = 12


class TensorReconstruction(Reconstruction):
    """A state that `qstkit.solvers.TensorNetwork` fitted, and estimates for the prepared one.

    It has the members of `Reconstruction`. Those that need the spectrum or a dense array, such as
    `factor` and `entropy`, raise a `DataError` on many qubits; use them on `reduced` states. An
    estimate is model-free where the data allow that, and otherwise its ``modelled`` is 1.
    """

    state: TensorNetworkState

    @staticmethod
    def _validate_saved_solution(solution: Solution[Any]) -> None:
        ChainTerms.from_record(solution.selection, solution.state.chain)

    @property
    def tensors(self) -> list[NDArray[np.complex128]]:
        """One array ``[left, physical, kraus, right]`` for each qubit of `chain`, at trace 1."""
        return list(self.state.tensors)

    @property
    def chain(self) -> list[int]:
        """The qubit of each of `tensors`."""
        return list(self.state.chain)

    @property
    def bond_dimension(self) -> int:
        """The largest bond of `tensors`."""
        return self.state.bond_dimension

    @property
    def kraus_dimension(self) -> int:
        """The largest Kraus index of `tensors`; 1 for a pure state."""
        return self.state.kraus_dimension

    @property
    def window_size(self) -> int:
        """The number of neighbours whose outcomes were fitted jointly."""
        return int(self._solution.selection["window"])

    def resolve_target(self, target: Target | None = None) -> StateModel:
        """Return a target as a state model on the measured qubits, without making it dense.

        Args:
            target: A circuit, a Qiskit state, a vector, a density matrix or another fit. None is
                the circuit that the data carry.

        Returns:
            The normalized state.

        Raises:
            DataError: If there is no target, it is not a state of `n` qubits, or it is too
                entangled for a tensor network.
        """
        if target is None and (target := self.data.circuit) is None:
            raise DataError("these data carry no circuit, so a target must be given")
        state = self.data.origin.condition_target(getattr(target, "state", target))
        return convert_to_compact_state(state, self.n, self.data.origin.qubits)

    def _describe_target(
        self, target: Target, resolved: StateModel, is_default: bool
    ) -> TargetDescription:
        if self.n <= _MAX_DESCRIBED_QUBITS:
            return super()._describe_target(target, resolved, is_default)
        purity = resolved.compute_purity()
        # The rank of a large mixed state is not known; 1/purity is a lower bound.
        rank = math.ceil(1 / purity - 1e-9)
        name = name_circuit(target, self.data.origin.qubits, is_default) or "the given state"
        return {"name": name, "default": is_default, "rank": rank, "purity": purity}

    def to_quimb(self) -> Any:
        """Convert the fitted state to a tensor network of quimb, whose site q is `chain`'s entry q.

        Returns:
            A ``MatrixProductState`` if `kraus_dimension` is 1, and else the density matrix as a
            ``MatrixProductOperator``.

        Raises:
            ImportError: If quimb is not installed.
        """
        try:
            from quimb import tensor as networks
        except ImportError as error:
            raise ImportError('to_quimb needs quimb: pip install ".[quimb]" in a clone') from error
        if self.kraus_dimension == 1:
            arrays = [tensor[:, :, 0].transpose(0, 2, 1) for tensor in self.tensors]
        else:
            pairs = (np.einsum("askb,ctkd->acbdst", t, t.conj()) for t in self.tensors)
            arrays = [pair.reshape(len(pair) ** 2, -1, 2, 2) for pair in pairs]
        arrays[-1] = arrays[-1][:, 0]
        arrays[0] = arrays[0][0]
        if self.kraus_dimension == 1:
            return networks.MatrixProductState(arrays, shape="lrp")
        return networks.MatrixProductOperator(arrays, shape="lrud")

    def list_report_plots(self) -> list[str]:
        """Return the kinds of plot that the report shows, in their order."""
        kinds = ["infidelity", "entropy", "correlations", "residuals"]
        return kinds + ["convergence"] * (len(self.history) > 2)
