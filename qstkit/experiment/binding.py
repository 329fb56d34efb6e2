"""Bound copies of a template, since Qiskit Experiments loses the data of parametrized circuits."""

from collections.abc import Mapping

import numpy as np
from qiskit import QuantumCircuit

from qstkit.circuits.template import FLIP, Template, Z, get_basis_angles
from qstkit.data import Paulis
from qstkit.data.calibration import design_calibration_states
from qstkit.formats.experiment_data.bases import get_basis_indices
from qstkit.measurements.request import count_calibration_circuits


def bind_setting_circuits(
    template: Template, settings: Paulis, name: str, metadata: Mapping[str, object]
) -> list[QuantumCircuit]:
    """Return a circuit for each setting, with the metadata that a tomography analysis reads."""
    first_clbit = template.preparation.num_clbits
    clbits = list(range(first_clbit, first_clbit + len(template.qubits)))
    circuits, angles = [], get_basis_angles(settings.to_codes())
    for basis_index, values in zip(get_basis_indices(settings), angles, strict=True):
        circuits.append(circuit := template.circuit.assign_parameters(values))
        circuit.name = f"{name}_{tuple(basis_index)}"
        circuit.metadata = {**metadata, "clbits": clbits, "m_idx": basis_index}
    return circuits


def bind_calibration_circuits(
    template: Template, settings: Paulis, metadata: Mapping[str, object]
) -> list[QuantumCircuit]:
    """Return the readout calibration circuits for a run of ``settings``."""
    circuits, states = [], design_calibration_states(len(template.qubits))
    for index in range(count_calibration_circuits(len(settings), settings.n, len(states))):
        state = states[index % len(states)]
        values = get_basis_angles(np.where(state[None], FLIP, Z))[0]
        circuits.append(circuit := template.measurement.assign_parameters(values))
        label = "".join(map(str, state[::-1]))
        circuit.name = f"calibration_{label}"
        circuit.metadata = {**metadata, "state_label": label}
    return circuits
