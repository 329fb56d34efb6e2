"""qstkit's fit as a fitter for the tomography experiments of Qiskit Experiments."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from qiskit_experiments.library.tomography.basis import MeasurementBasis

from qstkit import solvers
from qstkit.analysis import ProcessReconstruction, reconstruct
from qstkit.data import Origin, ProcessCounts
from qstkit.errors import DataError, UnderdeterminedError
from qstkit.experiment.branch_fits import BranchFit, fit_underdetermined_counts
from qstkit.experiment.process_fits import convert_process_fits, reject_conditional_indices
from qstkit.formats.experiment_data.bases import Basis
from qstkit.formats.experiment_data.processes import ProcessInputs
from qstkit.formats.experiment_data.shots import Branch, Shots
from qstkit.solvers.serialization import decode_solver, encode_solver
from qstkit.startup import prefer_fast_startup

_OPTION_NAMES = ("solver", "device", "seed")
_PREPARATION_KEYWORDS = (
    "preparation_basis",
    "preparation_qubits",
    "conditional_preparation_indices",
)


# Saved experiments name this module and class.
@dataclass(frozen=True)
class Fitter:
    """A fitter: ``experiment.analysis.set_options(fitter=Fitter())``.

    The analysis option ``fitter_options`` may override these attributes, and takes no other keys.

    Attributes:
        solver: A value from `qstkit.solvers`; None selects one, as in `qstkit.reconstruct`.
        device: "auto", "cpu" or "gpu".
        seed: The seed of the fit and its estimates.
    """

    solver: solvers.Solver | None = None
    device: str = "auto"
    seed: int | None = None

    @prefer_fast_startup()
    def __call__(
        self,
        outcome_data: NDArray[np.integer],
        shot_data: NDArray[np.integer],
        measurement_data: NDArray[np.integer],
        preparation_data: NDArray[np.integer],
        measurement_basis: MeasurementBasis | None = None,
        measurement_qubits: Sequence[int] | None = None,
        conditional_measurement_indices: Sequence[int] | None = None,
        **fitter_options: Any,
    ) -> tuple[NDArray[np.complex128] | list[NDArray[np.complex128]], dict[str, Any]]:
        """Fit the arrays that Qiskit Experiments passes to a fitter.

        Args:
            outcome_data: The counts, ``[condition, setting, outcome]``.
            shot_data: The shots of each setting.
            measurement_data: The basis indices, ``[setting, qubit]``.
            preparation_data: The preparation indices ``[setting, qubit]``; empty for a state.
            measurement_basis: The basis that the indices refer to; None is the Pauli basis.
            measurement_qubits: The physical qubits that were measured.
            conditional_measurement_indices: The qubits whose setting and outcome are conditions.
            **fitter_options: Overrides of the attributes, and the keywords of the preparation.

        Returns:
            The density or Choi matrix, or one for each condition times its probability, and the
            metadata.

        Raises:
            DataError: For an unsupported basis or an unknown option.
        """
        start_time = time.perf_counter()
        preparation = {name: fitter_options.pop(name, None) for name in _PREPARATION_KEYWORDS}
        fitter = self.apply_options(fitter_options)
        qubits = tuple(measurement_qubits or range(measurement_data.shape[1]))
        basis = Basis.from_measurement_basis(measurement_basis, qubits)
        conditions, rows, outcomes = nonzero_indices = np.nonzero(outcome_data)
        values = outcome_data[nonzero_indices]
        shots = Shots(measurement_data, rows, outcomes, values, conditions, len(outcome_data))
        if np.size(preparation_data):
            reject_conditional_indices(
                conditional_measurement_indices, preparation["conditional_preparation_indices"]
            )
            inputs = ProcessInputs(preparation_data, preparation["preparation_qubits"])
            parts = inputs.split_conditions(
                shots, basis, preparation["preparation_basis"], Origin()
            )
            matrices, details = convert_process_fits(fitter.fit_processes(parts))
            details["fitter_time"] = time.perf_counter() - start_time
            return matrices[0] if len(matrices) == 1 else matrices, details
        fits = fitter.fit_branches(
            shots.split_branches(basis, Origin(), conditional_measurement_indices)
        )
        components, first_branch = [fit.build_metadata() for fit in fits], fits[0].branch
        metadata: dict[str, Any] = {
            "fitter": "qstkit",
            "input_dims": (1,),
            "output_dims": (2,) * first_branch.qubit_count,
            **{key: [fit.branch.condition[key] for fit in fits] for key in first_branch.condition},
            **(components[0] if len(fits) == 1 else {"components": components}),
            "fitter_time": time.perf_counter() - start_time,
        }
        matrices = [fit.branch.probability * fit.build_density_matrix() for fit in fits]
        return matrices[0] if len(matrices) == 1 else matrices, metadata

    def apply_options(self, fitter_options: Mapping[str, Any]) -> Fitter:
        """Return a copy with the attributes in ``fitter_options``, which may hold no other key.

        Args:
            fitter_options: Values of ``solver``, ``device`` or ``seed``.

        Returns:
            The copy.

        Raises:
            DataError: If there is another key, or ``solver`` is not one of `qstkit.solvers`.
        """
        if unknown := [name for name in fitter_options if name not in _OPTION_NAMES]:
            raise DataError(
                f"fitter_options for qstkit's Fitter may hold {', '.join(_OPTION_NAMES)}, got "
                f"{', '.join(unknown)}; remove them, or set fitter to the one that takes them, "
                "such as 'cvxpy_gaussian_lstsq'"
            )
        if not isinstance(solver := fitter_options.get("solver"), solvers.Solver | None):
            raise DataError(
                f"solver in fitter_options must be a value such as solvers.MiFGD(rank=1), got "
                f"{solver!r}; a CVXPY solver needs a fitter such as 'cvxpy_gaussian_lstsq'"
            )
        return replace(self, **fitter_options)

    def fit_branches(self, branches: Iterable[Branch]) -> list[BranchFit]:
        """Return a fit for each branch.

        Args:
            branches: The shots under each condition.

        Returns:
            The fits, in the same order.

        Raises:
            UnderdeterminedError: If the shots determine the state of no branch.
        """
        fits, errors = [], []
        for branch in branches:
            if branch.counts is None:
                fits.append(BranchFit(branch, None))
                continue
            try:
                fit = reconstruct(branch.counts, self.solver, self.device, seed=self.seed)
                fits.append(BranchFit(branch, fit))
            except UnderdeterminedError as error:
                if not branch.condition:
                    raise
                errors.append(error)
                fit = fit_underdetermined_counts(branch.counts, self.seed or 0)
                fits.append(BranchFit(branch, fit, str(error)))
        if len(errors) == sum(fit.reconstruction is not None for fit in fits) > 0:
            raise errors[-1]
        return fits

    def fit_processes(
        self, parts: Iterable[ProcessCounts | None]
    ) -> list[ProcessReconstruction | None]:
        """Return a fit for each of ``parts``.

        Args:
            parts: The counts under each condition, or None where it never occurred.

        Returns:
            The fits, in the same order.
        """
        fits = (
            part and reconstruct(part, self.solver, self.device, seed=self.seed) for part in parts
        )
        return cast(list[ProcessReconstruction | None], list(fits))

    def __json_encode__(self) -> dict[str, Any]:
        solver = None
        if self.solver is not None:
            name, options = encode_solver(self.solver)
            solver = {"name": name, "options": options}
        return {"solver": solver, "device": self.device, "seed": self.seed}

    @classmethod
    def __json_decode__(cls, value: dict[str, Any]) -> Fitter:
        solver = value["solver"] and decode_solver(
            value["solver"]["name"], value["solver"]["options"]
        )
        return cls(solver, value["device"], value["seed"])
