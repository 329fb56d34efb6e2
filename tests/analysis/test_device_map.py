import json

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit.quantum_info import DensityMatrix
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeFez

import qstkit
from qstkit.analysis.plots.device import compute_positions
from qstkit.cli import main
from qstkit.measurements.couplers import colour_edges

# A triangle with a tail, and each coupler's depolarizing rate.
RATES = {(0, 1): 0.04, (0, 2): 0.2, (1, 2): 1.0, (2, 3): 0.1, (3, 4): 0.0, (4, 5): 0.3}


@pytest.mark.parametrize("passes", [None, 2])
def test_each_coupler_gets_its_own_fidelity(passes):
    model = NoiseModel()
    for edge, rate in RATES.items():
        model.add_quantum_error(depolarizing_error(rate, 2), "cx", edge)
    for qubit in range(6):
        model.add_readout_error([[0.99, 0.01], [0.02 * qubit, 1 - 0.02 * qubit]], [qubit])
    backend = AerSimulator(noise_model=model, coupling_map=[*map(list, RATES)], n_qubits=6)
    result = qstkit.map_couplers(backend, shots=4000, seed=0, passes=passes)
    assert [edge.qubits for edge in result.edges] == list(RATES)
    for edge, rate in zip(result.edges, RATES.values(), strict=True):
        assert edge.fidelity.value == pytest.approx(1 - 0.75 * rate, abs=0.02)
        assert edge.dead == (rate == 1)
    assert "Dead    1-2" in str(result) and len(result.to_table().to_csv().splitlines()) == 7
    target = result.edges[3].fit.resolve_target().to_matrix()
    assert np.allclose(target, DensityMatrix(qstkit.circuits.ghz(2)).data)


def test_heavy_hex_takes_three_rounds_and_lies_on_a_grid():
    edges = sorted({tuple(sorted(edge)) for edge in FakeFez().configuration().coupling_map})
    colours = colour_edges(edges)
    slots = {(qubit, colour) for edge, colour in zip(edges, colours, strict=True) for qubit in edge}
    assert len(edges) == 176 and set(colours) == {0, 1, 2} and len(slots) == 2 * 176
    assert np.ptp(compute_positions(np.array(edges)), axis=0) == pytest.approx([15, 14])


def test_other_graphs_are_drawn_without_overlaps():
    edges = np.array(CouplingMap.from_ring(7, bidirectional=False).get_edges())
    lengths = np.linalg.norm(np.diff(compute_positions(edges)[edges], axis=1), axis=2)
    assert np.allclose(lengths, 1.1, atol=0.15)


def test_command_saves_draws_and_reopens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = "--json --seed 1 --save map.h5 --plot map.pdf --table map.csv".split()
    result = CliRunner().invoke(main, ["map", "--backend", "fake_vigo", *arguments])
    edges = json.loads(result.stdout)["edges"]
    assert [edge["qubits"] for edge in edges] == [[0, 1], [1, 2], [1, 3], [3, 4]]
    assert all(0.95 < edge["fidelity"]["value"] <= 1 for edge in edges)
    assert b"Type3" not in (tmp_path / "map.pdf").read_bytes()
    reopened = CliRunner().invoke(main, ["map", "map.h5", "--json", "--seed", "1"])
    assert json.loads(reopened.stdout)["edges"] == edges


@pytest.mark.parametrize(
    ("source", "message"),
    [(AerSimulator(), "must have a coupling map"), ([], "counts of a device map")],
)
def test_invalid_sources_raise(source, message):
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.map_couplers(source)
