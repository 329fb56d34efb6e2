"""The names under which solvers and their options are saved in checkpoints and experiments.

They are part of the file format: rename a class or an attribute freely, but never these strings.
"""

from collections.abc import Mapping

from qstkit import solvers
from qstkit.errors import DataError
from qstkit.solvers.base import Solver

# Saved option name: attribute name.
_RANK = {"rank": "rank"}
_ITERATIVE = {**_RANK, "max_iterations": "max_iterations", "tolerance": "tolerance"}
_GRADIENT = {**_ITERATIVE, "step": "step", "start": "start"}

# Saved solver name: the class in `qstkit.solvers`, and its options.
SAVED_SOLVERS: dict[str, tuple[str, dict[str, str]]] = {
    "Auto": ("Auto", _RANK),
    "LinearInversion": ("LinearInversion", {}),
    "MaximumLikelihood": ("MaximumLikelihood", _ITERATIVE),
    "MiFGD": ("MiFGD", {**_GRADIENT, "momentum": "momentum"}),
    "LocalSFGD": (
        "LocalSFGD",
        {
            **_GRADIENT,
            "local_steps": "local_steps",
            "workers": "workers",
            "batch_size": "batch_size",
            "schedule": "schedule",
        },
    ),
    "TensorNetwork": (
        "TensorNetwork",
        {
            "bond_dimension": "bond_dimension",
            "kraus_dimension": "kraus_dimension",
            "window_size": "window_size",
            "chain": "chain",
            "max_iterations": "max_iterations",
        },
    ),
    "AsynchronousSFGD": (
        "AsynchronousSFGD",
        {**_ITERATIVE, "momentum": "momentum", "updates": "updates"},
    ),
}


def encode_solver(solver: Solver) -> tuple[str, dict[str, object]]:
    """Return the saved name and options of ``solver``; a user's subclass keeps its own names."""
    for name, (class_name, attributes) in SAVED_SOLVERS.items():
        if type(solver) is getattr(solvers, class_name):
            return name, {key: getattr(solver, attribute) for key, attribute in attributes.items()}
    return type(solver).__name__, dict(vars(solver))


def decode_solver(name: str, options: Mapping[str, object]) -> Solver:
    """Return the solver that `encode_solver` encoded; a missing option takes its default.

    Raises:
        DataError: If ``name`` or one of ``options`` is unknown.
    """
    if name not in SAVED_SOLVERS:
        raise DataError(f"the saved solver must be one of {', '.join(SAVED_SOLVERS)}, got {name!r}")
    class_name, attributes = SAVED_SOLVERS[name]
    if unknown := options.keys() - attributes.keys():
        raise DataError(f"the saved solver {name} has unknown options {sorted(unknown)}")
    return getattr(solvers, class_name)(**{attributes[key]: options[key] for key in options})
