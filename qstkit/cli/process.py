"""The options of ``run``, ``plan``, ``submit`` and ``fit`` for process tomography."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import click

from qstkit.cli import launcher
from qstkit.cli.backends import resolve_backend
from qstkit.cli.fitting import FitOptions
from qstkit.cli.options import MeasurementOptions, group_options, parse_qubit_indices
from qstkit.errors import DataError


def _load_process(name_or_path: str) -> Any:
    """Return the circuit of a named gate or, for a file, the process that it holds."""
    from qstkit.circuits.channels import create_gate_circuit
    from qstkit.formats import companions

    path = Path(name_or_path)
    is_file = path.exists() or (path.suffix and "(" not in name_or_path)
    return companions.load_process_target(path) if is_file else create_gate_circuit(name_or_path)


@dataclass(frozen=True)
class ProcessOptions:
    """The options that measure a process, as parsed."""

    is_process: bool
    input_qubits: str | None
    inputs: str | None
    direct: bool

    def __post_init__(self) -> None:
        for name in "input_qubits", "inputs", "direct":
            if getattr(self, name) and not self.is_process:
                raise DataError(f"--{name.replace('_', '-')} requires --process")

    def build_arguments(
        self, measuring: MeasurementOptions, precision: object = None
    ) -> dict[str, Any]:
        """Return the keyword arguments of `qstkit.plan` and `qstkit.submit`."""
        for name, value in (
            ("qubits", measuring.qubits),
            ("paulis", measuring.paulis),
            ("precision", precision),
        ):
            if value is not None:
                raise DataError(f"--{name} does not apply to --process; omit it")
        circuit, pairs = _load_process(measuring.state), measuring.settings
        design = {
            "input_qubits": parse_qubit_indices("--input-qubits", self.input_qubits),
            "inputs": self.inputs and int(self.inputs),
            "pairs": pairs
            and (
                int(pairs)
                if pairs.isdecimal()
                else pairs
                if pairs.lower() == "all"
                else pairs.split(",")
            ),
            "direct": self.direct or None,
        }
        return {
            "circuit": circuit,
            "backend": resolve_backend(measuring.backend),
            "qubits": parse_qubit_indices("--measure", measuring.measure),
            "process": {name: value for name, value in design.items() if value is not None},
            "shots": measuring.shots,
            "postselect": measuring.postselect,
            "mitigate": measuring.mitigate,
            "passes": measuring.passes,
            "seed": measuring.seed,
            "initial_layout": parse_qubit_indices("--layout", measuring.layout),
            "max_qpu_seconds": measuring.max_qpu_seconds,
        }

    def validate_fit_options(self, fitting: FitOptions) -> None:
        """Reject a solver or a plot that does not apply, before anything is measured."""
        from qstkit.solvers.channels.solver import ChannelSolver
        from qstkit.validation import validate_choice

        if self.direct and launcher.get_communicator() is not None:
            raise DataError("--direct fits nothing, so run it without mpiexec")
        ChannelSolver(cast(Any, fitting.create_solver()))
        if fitting.kind and not self.direct:
            from qstkit.analysis.plots import PROCESS_KINDS

            validate_choice("--kind", fitting.kind, PROCESS_KINDS)


def measure_from_arguments(process: dict[str, Any], **arguments: Any) -> Any:
    """Measure the run of `ProcessOptions.build_arguments`."""
    import qstkit

    design = {name: value for name, value in process.items() if name != "direct"}
    if "direct" not in process:
        return qstkit.measure_process(**arguments, **design)
    if design.keys() - {"pairs"} or arguments.pop("postselect"):
        raise DataError("--direct takes none of --inputs, --input-qubits and --postselect")
    return qstkit.measure_process_fidelity(**arguments, **design)


process_options = group_options(
    "process",
    ProcessOptions,
    [
        click.option(
            "--process",
            "is_process",
            is_flag=True,
            help="Measure the circuit's process, not its state. NAME is then a gate, such as cx, "
            "and --settings selects pairs of an input and a setting.",
        ),
        click.option(
            "--input-qubits", metavar="Q,Q,…", help="The process's inputs; by default its outputs."
        ),
        click.option(
            "--inputs", type=click.Choice(["4", "6"]), help="The input states of each qubit."
        ),
        click.option(
            "--direct",
            is_flag=True,
            help="Measure only the process fidelity of a Clifford circuit, of any size.",
        ),
    ],
)


@dataclass(frozen=True)
class ProcessModelOptions:
    """The options of ``fit`` that describe the errors of process counts, as parsed."""

    reference: str | None
    preparation_error: float | None
    lossy: bool

    @property
    def is_set(self) -> bool:
        """Whether any of them was given."""
        return self.lossy or (self.reference, self.preparation_error) != (None, None)

    def apply_models(self, data: Any, load_options: dict[str, Any]) -> Any:
        """Return ``data`` with these models; the reference is read like the data."""
        from qstkit import formats

        if not is_process_data(data):
            raise DataError(
                f"--reference, --preparation-error and --lossy need process counts, got {data!r}"
            )
        if self.lossy and data.trials is None:
            data = data.with_loss()
        if self.preparation_error is not None:
            data = data.with_preparation(self.preparation_error)
        if self.reference is not None:
            data = data.with_reference(formats.load(self.reference, **load_options))
        return data


def is_process_data(data: object) -> bool:
    """Return whether ``data`` describe a process, which has other targets than a state."""
    return hasattr(data, "input_count")


def load_process_target(name_or_path: str, data: Any) -> Any:
    """Return the target of a process, checked against the data."""
    from qstkit.circuits.channels import convert_to_channel

    target = _load_process(name_or_path)
    convert_to_channel(target, data.input_count, data.n, data.input_qubits, data.origin.qubits)
    return target if Path(name_or_path).exists() else name_or_path


process_model_options = group_options(
    "process_models",
    ProcessModelOptions,
    [
        click.option(
            "--reference",
            metavar="FILE",
            help="Counts without the process, which calibrate its preparation and readout.",
        ),
        click.option(
            "--preparation-error",
            type=float,
            metavar="P",
            help="The probability that an input qubit of a process is flipped.",
        ),
        click.option(
            "--lossy", is_flag=True, help="The process loses shots, and all rows had equal trials."
        ),
    ],
)
