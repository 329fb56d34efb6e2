"""Small valid files in each layout of text, and small objects of each saved kind."""

import json

import numpy as np
import pandas as pd

import qstkit
from qstkit import Counts, Projections
from qstkit.data.counts_list import CountsList
from qstkit.solvers import TensorNetwork
from tests.support import channels, qudits, shots
from tests.support.paths import FIXTURES

_CASES = FIXTURES.parent / "formats" / "cases"
_COUNTS = {
    "XZ": {"00": 51, "01": 7, "10": 9, "11": 33},
    "ZY": {"00": 2, "01": 40, "10": 50, "11": 8},
}
_JONES = {"H": [1, 0], "V": [0, 1], "D": [0.7071, 0.7071], "R": [0.7071, "0.7071j"]}


def sample_process_counts():
    return channels.sample_counts(channels.create_noisy_gate(1, 0, 0.1)[1], 100, 0)


def create_text_samples():
    """Return the text of each file by name, with the options that it needs."""
    process = sample_process_counts().to_dict()
    rows = [(*label.split("|"), *item) for label, row in process.items() for item in row.items()]
    long = pd.DataFrame(rows, columns=["input", "setting", "outcome", "count"])
    wide = pd.DataFrame(process).T.fillna(0).astype(int).add_prefix("n").rename_axis("label")
    kwiat_rows = [
        {"basis": [a, b], "integration_time": 2, "counts": [900, 800, 40 + 7 * k]}
        for k, (a, b) in enumerate(["HH", "HV", "DR", "RD"])
    ]
    kwiat = {"measurement_states": _JONES, "coincidence_window": [5], "data": kwiat_rows}
    preparations = {"a": [1, 0], "b": [0, 1], "+": [0.6, 0.8], "r": [[0.5, 0], [0, 0.5]]}
    results = [
        {"data": {"counts": {hex(int(k, 2)): v for k, v in row.items()}}, "header": header}
        for label, row in _COUNTS.items()
        for header in [{"name": label, "memory_slots": 2}]
    ]
    registers = [{"data": {"c": {"samples": ["0x1", "0x3", "0x0"], "num_bits": 2}}}] * 2
    experiment_rows = [
        {"counts": {"0": 5 + k, "1": 3}, "metadata": {"clbits": [0], "m_idx": [k]}}
        for k in range(3)
    ]
    texts = {
        "kwiat.json": kwiat,
        "kwiat-case.json": json.loads((_CASES / "kwiat-json/data.json").read_text()),
        "kwiat.txt": "conf['NQubits'] = 2\nconf['Window'] = 5\nconf['Crosstalk'] = [[1,0],[0,1]]\n"
        "tomo_input = np.array([[1,90,80,30,1,0,1,0],\n[2,95,85,7,1,0,0.7071,0.7071j]])\n"
        "intensity = np.array([1,1.1])\n",
        "kwiat-detectors.txt": "tomo_input=[[1,0,0,30,10,1,0],[1,0,0,25,15,0.7071,0.7071]]\n"
        "Efficiency=[1,0.9]\n",
        "shadow.txt": "2\nX 1 Z -1\nY -1 Y 1\nZ 1 X 1\n",
        "literal.txt": f"counts = {_COUNTS}\n",
        "tuples.txt": "{('X', 'Z'): Counter({'00': np.int64(5), '10': 3}),\n('Y', 'Y'): {'11': 4}}",
        "result.json": {"results": results},
        "sampler.json": {"results": registers},
        "runtime.json": json.loads((_CASES / "runtime-job-json/job-result.json").read_text()),
        "experiment.json": experiment_rows,
        "process.json": process,
        "process-letters.json": {
            "preparations": preparations,
            "counts": {k.replace("0", "a").replace("1", "b"): v for k, v in process.items()},
        },
        "process-records.json": long.to_json(orient="records"),
        "process-long.csv": long.assign(trials=150).to_csv(index=False),
        "process-wide.csv": wide.to_csv(),
    }
    frame = pd.DataFrame(_COUNTS).T
    for orient in "split", "index", "columns", "table":
        texts[f"pandas-{orient}.json"] = frame.to_json(orient=orient)
    series = frame.stack().rename_axis(["setting", "outcome"]).rename("count")
    for orient in "records", "columns":
        texts[f"pandas-long-{orient}.json"] = series.reset_index().to_json(orient=orient)
    options = {"sampler.json": {"settings": ["XZ", "ZY"]}, "runtime.json": {"settings": "XYZ"}}
    return {
        name: (text if isinstance(text, str) else json.dumps(text), options.get(name, {}))
        for name, text in texts.items()
    }


def create_saved_samples():
    """Return an object of each kind that format version 2 added, by the name of its fixture."""
    rng, vector = np.random.default_rng(0), qudits.create_vector(6)
    rho, labels = np.outer(vector, vector.conj()), shots.draw_labels(70, 3, rng)
    packed = Counts.from_shots(labels, rng.integers(0, 2, (3, 4, 70)))
    unitaries = Counts.from_shots(shots.draw_unitaries(2, 3, rng), rng.integers(0, 2, (3, 9, 2)))
    kets = [[1, 0, 0], [0, 0.6, 0.8j], [0.6, 0, -0.8], [0, 1, 0]]
    members = [Counts.from_dict({label: row}) for label, row in _COUNTS.items()]
    chain = qstkit.measure(qstkit.circuits.ghz(3), shots=50, seed=0)
    process = sample_process_counts()
    return {
        "packed-counts": packed,
        "unitary-counts": unitaries,
        "effect-counts": qudits.sample_counts(rho, 100, basis_count=2),
        "kets": Projections.from_kets(kets, [75, 25, 60, 9], durations=[1, 2, 1, 4]),
        "process-counts": process.with_loss(150),
        "sweep": CountsList(members, ["theta"], [0.25, 0.5]),
        "process-fit": qstkit.reconstruct(process),
        "tensor-fit": qstkit.reconstruct(chain, TensorNetwork(2, 1)),
        "direct-result": qstkit.DirectResult(packed, ("No fit was requested.",)),
    }
