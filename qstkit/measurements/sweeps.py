"""Many states in one run: sweeps over circuits or parameters, and subsystems in parallel."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from qiskit import QuantumCircuit

from qstkit.data.counts_list import CountsList
from qstkit.data.settings import SettingsLike
from qstkit.measurements.measuring import create_generator, measure_request
from qstkit.measurements.points import Circuits, ParameterValues
from qstkit.measurements.request import Request
from qstkit.measurements.run_options import RunOptions
from qstkit.validation import Seed


def measure_sweep(
    circuits: Circuits,
    backend: Any = None,
    parameter_values: ParameterValues | None = None,
    *,
    qubits: Iterable[int] | None = None,
    settings: SettingsLike | None = None,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    postselect: Mapping[int, int] | None = None,
    **run_options: Unpack[RunOptions],
) -> CountsList:
    """Measure several states with one layout, one calibration and one run record.

    On hardware every pass measures all states in a new random order, so that drift does not look
    like a dependence on the parameter. `qstkit.plan` and `qstkit.submit` take the same arguments.

    Args:
        circuits: A list of bound circuits on the same qubits, or one circuit with parameters.
        backend: Any backend or sampler that `qstkit.measure` takes.
        parameter_values: The values at each point: shape (points,) for one parameter, shape
            (points, parameters) in the order of ``circuit.parameters``, or a dict from each
            parameter or its name to its values. For a list of circuits they label the points.
        qubits: The qubits to measure in each circuit.
        settings: The settings of each point; by default those of `qstkit.measure` for its state.
        shots: The shots for each setting of each point.
        mitigate: Whether to calibrate the readout; by default wherever it has errors.
        seed: Fixes the default settings, the order and, on a simulator, the counts.
        postselect: The value of each classical bit in the shots to keep.
        **run_options: The other keyword arguments of `qstkit.measure`, such as ``record``.

    Returns:
        A list with the `Counts` of each point, which carry its bound circuit. It has the
        ``parameter_values`` by name, and saves as one file.

    Raises:
        DataError: If an argument is invalid, or the run exceeds ``max_qpu_seconds``.
        RunError: If a job could not be submitted, or failed. The record resumes the run.
    """
    rng = create_generator(seed, backend)
    if not isinstance(circuits, QuantumCircuit) and isinstance(circuits, Iterable):
        circuits = list(circuits)
    request = Request.from_arguments(
        circuits,
        qubits,
        settings,
        shots,
        mitigate,
        rng,
        parameter_values=parameter_values,
        postselect=postselect,
        output={"kind": "sweep"},
    )
    return measure_request(request, backend, rng, has_settings=settings is not None, **run_options)


def measure_subsystems(
    circuit: QuantumCircuit,
    backend: Any = None,
    subsystems: Iterable[Iterable[int]] = (),
    *,
    settings: SettingsLike | None = None,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    postselect: Mapping[int, int] | None = None,
    **run_options: Unpack[RunOptions],
) -> CountsList:
    """Measure disjoint groups of qubits in the same shots, at the cost of the largest alone.

    `qstkit.plan` and `qstkit.submit` take ``subsystems`` too.

    Args:
        circuit: The circuit that prepares all of them.
        backend: Any backend or sampler that `qstkit.measure` takes.
        subsystems: The circuit's qubits in each group; the first becomes its qubit 0.
        settings: The settings of the largest group, by default all 3ᵏ. A smaller group has those
            of the first qubits.
        shots: The shots for each setting.
        mitigate: Whether to calibrate the readout; by default wherever it has errors.
        seed: Fixes the order and, on a simulator, the counts.
        postselect: The value of each classical bit in the shots to keep.
        **run_options: The other keyword arguments of `qstkit.measure`, such as ``record``.

    Returns:
        A list with the `Counts` of each group, for `qstkit.reconstruct_batch`. The default target
        of each is the circuit's state on its qubits.

    Raises:
        DataError: If an argument is invalid, or the groups overlap.
        RunError: If a job could not be submitted, or failed. The record resumes the run.
    """
    rng = create_generator(seed, backend)
    request = Request.from_arguments(
        circuit,
        None,
        settings,
        shots,
        mitigate,
        rng,
        subsystems=() if subsystems is None else subsystems,
        postselect=postselect,
    )
    return measure_request(request, backend, rng, has_settings=settings is not None, **run_options)
