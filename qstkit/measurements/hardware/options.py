"""Validation of the Sampler's options, and their effect on the number of shots."""

import math
from collections.abc import Iterable
from typing import Any

from qiskit import QuantumCircuit

from qstkit.errors import DataError
from qstkit.storage import Record

# These change what is measured, so all parts of a run must share them.
PHYSICAL_OPTION_NAMES = ("twirling", "dynamical_decoupling", "execution")


def validate_options(options: Any, circuits: Iterable[QuantumCircuit]) -> Record:
    """Return the options, a dict or `SamplerOptions`, as JSON values without the defaults."""
    if options is None:
        return {}
    from qiskit_ibm_runtime.options_models import SamplerOptions

    try:
        model = options if isinstance(options, SamplerOptions) else SamplerOptions(**options)
        values = model.model_dump(mode="json", exclude_defaults=True)
    except (TypeError, ValueError) as error:
        raise DataError(f"options must be valid options of the Sampler: {error}") from None
    if model.execution.meas_type != "classified" or not model.execution.init_qubits:
        raise DataError(
            "options.execution must have meas_type='classified' and init_qubits=True, got "
            f"meas_type={model.execution.meas_type!r} and init_qubits={model.execution.init_qubits}"
        )
    is_dynamic = any(circuit.has_control_flow_op() for circuit in circuits)
    if is_dynamic and (is_twirled(values) or model.dynamical_decoupling.enable):
        raise DataError(
            "the Sampler cannot twirl or decouple a circuit with feed-forward; disable "
            "options.twirling and options.dynamical_decoupling"
        )
    return values


def is_twirled(options: Record) -> bool:
    """Return whether gates or measurements are twirled."""
    twirling = options.get("twirling", {})
    return bool(twirling.get("enable_gates") or twirling.get("enable_measure"))


def select_physical_options(options: Record) -> Record:
    """Return the options that change what is measured."""
    return {name: options[name] for name in PHYSICAL_OPTION_NAMES if options.get(name)}


def compute_randomizations(shots: int, options: Record) -> tuple[int, int]:
    """Return the randomizations of a request for ``shots``, and the shots of each.

    Without twirling, each shot counts as one.
    """
    if not is_twirled(options):
        return shots, 1
    from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots

    names = ("num_randomizations", "shots_per_randomization")
    return calculate_twirling_shots(shots, *(options["twirling"].get(k, "auto") for k in names))


def count_executed_shots(shots: int, options: Record) -> int:
    """Return the shots that the Sampler executes when ``shots`` are requested."""
    return math.prod(compute_randomizations(shots, options))
