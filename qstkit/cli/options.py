"""The measurement options of ``run``, ``plan`` and ``submit``."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from qstkit.cli.backends import resolve_backend
from qstkit.errors import DataError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_DEFAULT_QUBITS = 3

shots_option = click.option(
    "--shots",
    type=click.IntRange(min=1),
    default=1000,
    metavar="N",
    help="Shots for each setting.  [default: 1000]",
)
mitigate_option = click.option(
    "--mitigate/--no-mitigate",
    default=None,
    help="Calibrate the readout and correct for it.  [default: if it has errors]",
)
max_qpu_seconds_option = click.option(
    "--max-qpu-seconds",
    type=float,
    metavar="T",
    help="Reject a run whose estimated QPU time is longer.",
)
yes_option = click.option("--yes", is_flag=True, help="Spend QPU time without confirmation.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
record_option = click.option(
    "--record", metavar="FILE", help="The run record, which resumes a run (.json, .h5)."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="S", help="The seed of all random choices."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
postselect_option = click.option(
    "--postselect",
    metavar="BIT=VALUE,…",
    callback=lambda _context, _option, text: _parse_selection(text),
    help="Keep only the shots with these values of the circuit's classical bits.",
)


def group_options(name: str, options_class: type, options: Sequence[Decorator]) -> Decorator:
    """Return a decorator that adds options and passes them as one dataclass argument, ``name``."""

    def add_options(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call_command(**arguments: Any) -> Any:
            values = {field.name: arguments.pop(field.name) for field in fields(options_class)}
            return function(**arguments, **{name: options_class(**values)})

        command: Callable[..., Any] = call_command
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


@dataclass(frozen=True)
class MeasurementOptions:
    """The measuring options, as parsed."""

    state: str
    qubits: int | None
    measure: str | None
    settings: str | None
    paulis: float | None
    shots: int
    backend: str
    mitigate: bool | None
    passes: int | None
    layout: str | None
    max_qpu_seconds: float | None
    seed: int | None
    postselect: dict[int, int] | None

    def build_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `qstkit.measure`, `qstkit.plan` and `qstkit.submit`."""
        if self.settings is not None and self.paulis is not None:
            raise DataError("give --settings or --paulis, not both")
        circuit, qubit_indices = (
            self._load_circuit(),
            parse_qubit_indices("--measure", self.measure),
        )
        return {
            "circuit": circuit,
            "qubits": qubit_indices,
            "settings": self._parse_settings(count_measured_qubits(circuit, qubit_indices)),
            "shots": self.shots,
            "mitigate": self.mitigate,
            "passes": self.passes,
            "seed": self.seed,
            "initial_layout": parse_qubit_indices("--layout", self.layout),
            "max_qpu_seconds": self.max_qpu_seconds,
            "backend": resolve_backend(self.backend),
            **({} if self.postselect is None else {"postselect": self.postselect}),
        }

    def _load_circuit(self) -> Any:
        from qstkit import circuits

        if is_builtin_state(self.state):
            return circuits.create_named_circuit(
                self.state, self.qubits or _DEFAULT_QUBITS, self.seed
            )
        circuit = circuits.load(self.state)
        if self.qubits not in (None, qubit_count := count_measured_qubits(circuit, None)):
            raise DataError(
                f"{self.state} has {qubit_count} qubits, but --qubits is {self.qubits}; "
                "choose some of them with --measure"
            )
        return circuit

    def _parse_settings(self, n: int) -> Any:
        from qstkit import measurements

        if self.paulis is not None:
            return measurements.random_paulis(n, self.paulis, seed=self.seed)
        if self.settings is None:
            return None
        if self.settings.lower() == "all":
            return measurements.all_settings(n)
        if self.settings.isdecimal():
            return measurements.random_settings(n, int(self.settings), seed=self.seed)
        if not self.settings.upper().strip("IXYZ, "):
            return self.settings.replace(",", " ").split()
        raise DataError(
            f"--settings must be 'all', a number, or labels such as XX,YZ, got {self.settings!r}"
        )


def count_measured_qubits(circuit: Any, qubit_indices: list[int] | None) -> int:
    """Return the number of ``qubit_indices`` or else of the circuit's output qubits."""
    from qstkit.data.origin import get_output_qubits

    return len(qubit_indices or get_output_qubits(circuit))


def parse_qubit_indices(option: str, text: str | None) -> list[int] | None:
    """Return the qubits that the ``text`` of ``option`` lists, or None without it."""
    if text is None:
        return None
    tokens = text.replace(",", " ").split()
    if not tokens or not all(map(str.isdecimal, tokens)):
        raise DataError(f"{option} must list qubits, such as 0,2, got {text!r}")
    return [int(token) for token in tokens]


def _parse_selection(text: str | None) -> dict[int, int] | None:
    if text is None:
        return None
    items = [item.partition("=") for item in text.replace(" ", "").split(",") if item]
    is_numeric = all(bit.isdecimal() and value.isdecimal() for bit, _, value in items)
    if not is_numeric or len({int(bit) for bit, _, _ in items}) < len(items):
        raise DataError(f"--postselect must be distinct bits with values, as 0=1,2=0, got {text!r}")
    return {int(bit): int(value) for bit, _, value in items}


def is_builtin_state(state: str) -> bool:
    """Return whether a state is given by name rather than as a file."""
    from qstkit.circuits import NAMES

    if state.lower().replace("_", "-") in NAMES:
        return True
    if not Path(state).suffix and not Path(state).exists():
        raise DataError(f"the state must be a file or one of {', '.join(NAMES)}, got {state!r}")
    return False


measuring_options = group_options(
    "measuring",
    MeasurementOptions,
    [
        click.argument("state", metavar="NAME|FILE.qasm"),
        click.option(
            "--qubits",
            type=click.IntRange(min=1),
            metavar="N",
            help=f"The size of a named state.  [default: {_DEFAULT_QUBITS}]",
        ),
        click.option(
            "--measure", metavar="Q,Q,…", help="Measure only these qubits, in this order."
        ),
        click.option(
            "--settings",
            metavar="all|COUNT",
            help="All settings, a number of random ones, or labels such as XX,YZ.",
        ),
        click.option(
            "--paulis", type=float, metavar="FRACTION", help="Measure this fraction of the Paulis."
        ),
        shots_option,
        click.option(
            "--backend", default="aer", metavar="aer|fake_NAME|ibm_NAME", help="[default: aer]"
        ),
        mitigate_option,
        click.option(
            "--passes",
            type=click.IntRange(min=1),
            metavar="N",
            help="Interleaved passes over the settings.  [default: about 10 on hardware]",
        ),
        click.option(
            "--layout", metavar="Q,Q,…", help="The device's qubit for each of the circuit's."
        ),
        max_qpu_seconds_option,
        postselect_option,
        seed_option,
    ],
)
