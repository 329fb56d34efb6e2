"""Classification of backends without importing their packages, and compilation for them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qstkit.circuits.dynamic import standardize_instructions
from qstkit.circuits.preparation import Preparation
from qstkit.circuits.qiskit_internals import (
    get_aer_sampler_backend,
    get_quantum_error,
    get_readout_error,
    get_session_backend,
    has_device_target,
    list_joint_readout_qubits,
)
from qstkit.circuits.rewriting import expand_for_aer
from qstkit.circuits.template import Template
from qstkit.errors import DataError
from qstkit.measurements.sampler_backend import SamplerBackend

SIMULATORS = (
    "AerBackend",
    "NoiseModel",
    "FakeBackendV2",
    "GenericBackendV2",
    "BasicSimulator",
)
_MAX_LAYOUT_WIDTH = 10_000


def has_qiskit_base_class(backend: Any, *names: str) -> bool:
    """Return whether ``backend`` is an instance of a Qiskit class with one of ``names``."""
    bases = type(backend).__mro__
    return any(base.__name__ in names and base.__module__.startswith("qiskit") for base in bases)


def is_simulator(backend: Any) -> bool:
    """Return whether ``backend`` runs locally; None denotes noiseless Aer.

    Raises:
        DataError: If ``backend`` has an unsupported type, or is a mock device.
    """
    if has_qiskit_base_class(backend, "Session"):
        return is_simulator(get_session_backend(backend))
    if backend is None or has_qiskit_base_class(backend, *SIMULATORS):
        return True
    if has_qiskit_base_class(backend, "BaseSamplerV2"):
        source = unwrap_sampler(backend)[0]
        return source is not backend and is_simulator(source)
    if not isinstance(backend, BackendV2):
        raise DataError(
            f"backend must be None, a BackendV2, a BaseSamplerV2, a noise model, a Batch or a "
            f"Session, got {backend!r:.60}"
        )
    if is_ibm_backend(backend) and (backend.is_mock or backend.name.startswith("mock_")):
        raise DataError(f"backend {backend.name!r} returns random bits; use a fake backend instead")
    return False


def is_ibm_backend(device: BackendV2) -> bool:
    """Return whether the jobs of ``device`` go to IBM's service."""
    return has_qiskit_base_class(device, "IBMBackend")


def unwrap_sampler(backend: Any) -> tuple[Any, Any]:
    """Return the backend behind one of Qiskit's samplers, and its options if it is IBM's.

    With a seed, the local ones would give every setting and pass the same random numbers, so their
    simulators run directly. Any other ``backend`` is returned as it is.
    """
    if not has_qiskit_base_class(backend, "BaseSamplerV2"):
        return backend, None
    module = type(backend).run.__module__
    if module.startswith("qiskit_ibm_runtime.executor_sampler"):
        return backend.mode or backend.backend(), backend.options
    if module == "qiskit.primitives.statevector_sampler":
        return None, None
    if module.startswith("qiskit_aer"):
        simulator = get_aer_sampler_backend(backend)
        return _apply_run_options(simulator, backend.options.run_options), None
    if module == "qiskit.primitives.backend_sampler_v2":
        if is_simulator(backend.backend) or not backend.options.run_options:
            return _apply_run_options(backend.backend, backend.options.run_options), None
    return backend, None


def _apply_run_options(backend: BackendV2, run_options: Mapping[str, object] | None) -> BackendV2:
    if run_options:
        backend = copy.deepcopy(backend)
        backend.set_options(**run_options)
    return backend


def resolve_device(backend: Any) -> Any:
    """Return the Qiskit backend that runs the circuits."""
    is_simulator(backend)
    if has_qiskit_base_class(backend, "Session"):
        return resolve_device(get_session_backend(backend))
    if has_qiskit_base_class(backend, "BaseSamplerV2"):
        source = unwrap_sampler(backend)[0]
        return SamplerBackend(backend) if source is backend else resolve_device(source)
    if backend is None or has_qiskit_base_class(backend, "NoiseModel", "BasicSimulator"):
        from qiskit_aer import AerSimulator

        return AerSimulator(
            noise_model=backend if has_qiskit_base_class(backend, "NoiseModel") else None
        )
    return backend


def has_readout_error(device: BackendV2, qubits: Sequence[int]) -> bool:
    """Return whether ``device`` has readout errors on ``qubits``; always True for hardware."""
    if not is_simulator(device):
        return True
    model = getattr(device.options, "noise_model", None)
    if model is None:
        properties = {} if has_qiskit_base_class(device, "AerBackend") else device.target["measure"]
        return any(getattr(properties.get((qubit,)), "error", None) for qubit in qubits)
    joint_qubits = {qubit for group in list_joint_readout_qubits(model) for qubit in group}
    return any(
        qubit in joint_qubits
        or get_readout_error(model, (qubit,)) is not None
        or get_quantum_error(model, "measure", (qubit,)) is not None
        for qubit in qubits
    )


def compile_template(
    preparation: Preparation,
    device: BackendV2,
    initial_layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
    twirling: Mapping[str, object] | None = None,
) -> tuple[Template, Target]:
    """Return the template that measures ``preparation`` on ``device``, and the target it is for.

    Aer without a coupling map runs the gates as written unless ``optimization_level`` is above 0,
    so its noise model applies to the same gates and labels as in ``device.run(circuit)``. Only
    gates that the Sampler cannot handle under its ``twirling`` options are decomposed.
    """
    if _is_unconstrained_aer(device):
        target = _create_aer_target(
            device, preparation, initial_layout, optimization_level, twirling or {}
        )
        if not optimization_level:
            noise_model = device.options.noise_model
            noisy_labels = set(noise_model.noise_instructions if noise_model else ())
            circuit = expand_for_aer(preparation.circuit, target.keys(), noisy_labels)
            preparation = replace(preparation, circuit=circuit)
    else:
        target = device.target
        if preparation.source is not None and not is_simulator(device):
            keep_stretches = is_ibm_backend(device)
            circuit = standardize_instructions(
                preparation.source, target, keep_stretches=keep_stretches
            )
            preparation = replace(preparation, circuit=circuit)
    return Template.compile(preparation, target, initial_layout, optimization_level), target


def _is_unconstrained_aer(device: BackendV2) -> bool:
    """Return whether ``device`` is Aer with neither a coupling map nor a device's instructions."""
    if not has_qiskit_base_class(device, "AerBackend"):
        return False
    return not has_device_target(device) and not device.configuration().coupling_map


def _create_aer_target(
    device: BackendV2,
    preparation: Preparation,
    initial_layout: Sequence[int] | None,
    optimization_level: int | None,
    twirling: Mapping[str, object],
) -> Target:
    """Return a target with as many qubits as the circuit and layout need; idle ones are free."""
    from qiskit_aer import AerSimulator

    # The device's own target holds only the basis gates of its noise model.
    source = (device if optimization_level else AerSimulator(method=device.options.method)).target
    indices = [] if initial_layout is None else np.ravel(initial_layout).tolist()
    widths = [index + 1 for index in indices if index in range(_MAX_LAYOUT_WIDTH)]
    target = Target(num_qubits=int(max([preparation.circuit.num_qubits, *widths])))
    for name in source.operation_names:
        if _is_compatible_with_twirling(name, twirling):
            target.add_instruction(source.operation_from_name(name), name=name)
    return target


def _is_compatible_with_twirling(name: str, twirling: Mapping[str, object]) -> bool:
    """Return whether the Sampler accepts the instruction ``name`` with its ``twirling`` options."""
    if not (twirling.get("enable_gates") or twirling.get("enable_measure")):
        return True
    if (operation := get_standard_gate_name_mapping().get(name)) is None:
        return False
    if operation.params:
        # samplomatic 0.21 gives parallel gates such as ry(a) and ry(b) the same angle.
        return name in ("rz", "delay")
    max_qubit_count = 1 if twirling.get("enable_gates") and name not in ("cx", "cz", "ecr") else 2
    return operation.num_qubits <= max_qubit_count


def list_noise_notes(device: BackendV2, template: Template) -> tuple[str, ...]:
    """Return a note if Aer's noise model has gate errors, but none for a gate of the circuit."""
    noise_model = device.options.noise_model if _is_unconstrained_aer(device) else None
    circuit = template.preparation
    if noise_model is None or circuit.has_control_flow_op():
        return ()
    noisy_labels = set(noise_model.noise_instructions) - {"measure", "reset"}
    labels = {instruction.label or instruction.name for instruction in circuit.data} - {"barrier"}
    if not noisy_labels or not labels or noisy_labels & labels:
        return ()
    return (
        f"The noise model has errors for {', '.join(sorted(noisy_labels))}, but none for the "
        f"circuit's {', '.join(sorted(labels))}; optimization_level=1 transpiles to its basis.",
    )
