import json
import re
from pathlib import Path

import numpy as np
import pytest

import qstkit

MANUAL = (Path(__file__).parents[2] / "docs/how-to/published-data.md").read_text("utf-8")
SETS = ["innsbruck_ion3", "rigetti_bell2", "qucumber_2q", "photon_bell2", "kwiat_bell2"]
EXAMPLES = dict(zip(SETS, re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL), strict=True))


@pytest.mark.parametrize("name", SETS)
def test_the_manual_reads_each_original_as_its_independent_conversion(
    data_directory, monkeypatch, name
):
    monkeypatch.chdir(data_directory / name / "original")
    exec(EXAMPLES[name], names := {})
    converted = "expectations.json" if name == "rigetti_bell2" else "counts.json"
    assert names["data"].to_dict() == qstkit.load(data_directory / name / converted).to_dict()


@pytest.mark.parametrize("shots", [100, 1000])
def test_qucumber_mixed_states_and_targets(data_directory, monkeypatch, shots):
    monkeypatch.chdir(data_directory / "qucumber_2q" / "original")
    prefix = f"N2_W_state_{shots}_samples"
    counts = qstkit.load(f"{prefix}_data.txt", bases=f"{prefix}_bases.txt")
    assert counts.to_dict() == json.loads(Path(f"../more/mixed_w_{shots}.counts.json").read_text())
    for original, converted in (
        ("N2_W_state_target_real.txt", f"../more/mixed_w_{shots}.target.json"),
        ("qubits_psi.txt", "../target.json"),
    ):
        expected = qstkit.formats.load_target(converted)
        assert np.allclose(qstkit.formats.load_target(original), expected)


def test_sixteen_of_the_photonic_projectors_give_the_fidelity_of_all(data_directory, load_text):
    lines = (data_directory / "photon_bell2/original/counts.csv").read_text().splitlines(True)
    rows = [lines[6 * first + second] for first in (0, 1, 2, 4) for second in (0, 1, 2, 4)]
    data = load_text("".join(rows))
    estimate = qstkit.reconstruct(data).fidelity([0.5**0.5, 0, 0, 0.5**0.5])
    assert data.labels()[:4] == ["HH", "HV", "HD", "HR"]
    assert 0.85 < estimate.low < 0.9961 < estimate.high
