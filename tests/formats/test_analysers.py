"""Jones vectors, wave plates, stated projectors, and the Kwiat library's files."""

import itertools
import json

import numpy as np
import pytest

import qstkit
from qstkit import DataError
from tests.support import dense

RHO = dense.apply_damping(dense.create_random_factor(2, 1, 5)[:, 0], 0.1)
KETS = {"H": [1, 0], "V": [0, 1], "D": [1, 1], "A": [1, -1], "R": [1, 1j], "L": [1, -1j]}
KETS = {name: np.array(ket) / np.linalg.norm(ket) for name, ket in KETS.items()}
PAIRS = list(itertools.product("HVDARL", repeat=2))


def compute_mean(first, second, rate=1e6):
    ket = np.kron(first, second)
    return rate * (ket.conj() @ RHO @ ket).real


def assert_recovers_state(data, rho=RHO):
    assert qstkit.reconstruct(data).density_matrix() == pytest.approx(rho, abs=3e-3)


def create_plate(degrees, retardance):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    return rotation @ np.diag([1, np.exp(1j * retardance)]) @ rotation.T


@pytest.mark.parametrize(("order", "sign"), [("qwp,hwp", 1), ("hwp,qwp", 1), ("qwp,hwp", -1)])
@pytest.mark.parametrize("detectors", ["count", "HH,HV,VH,VV"])
def test_wave_plates_at_any_angles(load_text, order, sign, detectors):
    lines = [f"HWP 2,QWP 2,HWP 1,QWP 1,{detectors}"]
    for angles in np.random.default_rng(0).integers(0, 180, (30, 2, 2)):
        analysers = []
        for half, quarter in angles[::-1]:
            plates = [create_plate(half, np.pi), create_plate(quarter, sign * np.pi / 2)]
            analysers.append(np.matmul(*(plates if order == "qwp,hwp" else plates[::-1])).conj())
        counts = [round(compute_mean(a, b)) for a, b in itertools.product(*analysers)]
        lines.append(",".join(map(str, [*angles.ravel(), *counts[: detectors.count(",") + 1]])))
    options = {"wave_plates": order, "retardance": "+i" if sign > 0 else "-i"}
    assert_recovers_state(load_text("\n".join(lines), **options))


@pytest.mark.parametrize("is_pauli", [True, False])
def test_jones_vectors_with_durations(load_text, is_pauli):
    rng = np.random.default_rng(1)
    kets = rng.normal(size=(30, 2, 2, 2)) @ [1, 1j]
    kets = np.array([[KETS[a], KETS[b]] for a, b in PAIRS]) if is_pauli else kets
    rows = []
    for duration, pair in zip(rng.integers(1, 4, 36), kets, strict=False):
        mean = compute_mean(*(ket / np.linalg.norm(ket) for ket in pair), 1e6 * duration)
        rows.append(f"{','.join(f'{a:.4f}' for a in pair.ravel())},{round(mean)},{duration}\n")
    text = "alpha1,beta1,alpha2,beta2,coincidences,duration\n" + "".join(rows)
    assert isinstance(load_text(text), qstkit.Projections) == is_pauli
    assert_recovers_state(load_text(text))
    roles = {**dict.fromkeys(range(4), "jones"), 4: "count", 5: "duration"}
    mirrored = load_text("".join(rows).replace("j", "i"), columns=roles, qubit_order="left")
    assert_recovers_state(mirrored, RHO.reshape(2, 2, 2, 2).transpose(1, 0, 3, 2).reshape(4, 4))


def test_named_amplitudes_in_any_order(load_text):
    assert load_text("count,beta,alpha\n7,0,1\n5,i,1\n").to_dict() == {"H": 7, "R": 5}
    text = "ket V im,ket V re,ket H im,ket H re,count\n0,0,0,1,7\n1,0,0,1,5\n"
    assert load_text(text).to_dict() == {"H": 7, "R": 5}
    with pytest.raises(DataError, match=r"line 2.*'n/a'"):
        load_text("alpha,beta,count\nn/a,n/a,7\n1,1,5\n1,0,6\n")


def test_a_stated_order_of_projectors(load_text):
    expected = {a + b: round(compute_mean(KETS[a], KETS[b])) for a in "HVDR" for b in "HVDR"}
    counts = np.array(list(expected.values()))
    for source in (counts, counts.reshape(4, 4), counts.tolist(), {"counts": counts.tolist()}):
        assert qstkit.load(source, projectors="HVDR").to_dict() == expected
    assert qstkit.load(counts[::-1], projectors=list(expected)[::-1]).to_dict() == expected
    text = "count,duration\n" + "".join(f"{c},{k + 1}\n" for k, c in enumerate(counts))
    assert load_text(text, projectors="HVDR").durations.tolist() == list(range(1, 17))
    with pytest.raises(DataError, match="2 labels for 16 rows"):
        qstkit.load(counts, projectors="HH,HV")


def format_kwiat_matrix(efficiencies=(1, 1, 1, 1), window=0.0, crosstalk=None):
    """Return ``tomo_input`` for two detectors a photon, with unequal times and singles."""
    rows, singles = [], [4e6, 5e6, 6e6, 7e6]
    for time, (first, second) in enumerate(itertools.product(["HV", "DA", "RL"], repeat=2), 1):
        means = [compute_mean(KETS[a], KETS[b], 1e6 * time) for a in first for b in second]
        means = np.multiply(means if crosstalk is None else crosstalk @ means, efficiencies)
        means += np.outer(singles[:2], singles[2:]).ravel() * window / time
        vectors = np.round([*KETS[first[0]], *KETS[second[0]]], 6).tolist()
        rows.append([time, *singles, *means.round().tolist(), *vectors])
    return f"tomo_input = np.array({rows})\nintensity = np.array({[1] * 9})\n"


def test_kwiat_text_with_its_configuration(tmp_path):
    data = format_kwiat_matrix([1, 0.8, 0.9, 0.6], 5e-9)
    configuration = (
        "conf['NQubits'] = 2\nconf['NDetectors'] = 2\nconf['DoDriftCorrection'] = 'no'\n"
        "conf['Window'] = [5,5,5,5]\nconf['Efficiency'] = [1,0.8,0.9,0.6]\n"
    )
    files = {"a_data.txt": data, "a_conf.txt": configuration, "b.txt": data}
    for name, text in {**files, "both.txt": data + configuration}.items():
        (tmp_path / name).write_text(text)
    assert_recovers_state(qstkit.load(tmp_path / "a_data.txt"))
    assert_recovers_state(qstkit.load(tmp_path / "both.txt"))
    assert_recovers_state(qstkit.load([tmp_path / "a_conf.txt", tmp_path / "b.txt"]))
    assert_recovers_state(qstkit.load(tmp_path / "b.txt", configuration=tmp_path / "a_conf.txt"))
    assert "includes accidentals" in qstkit.load(tmp_path / "b.txt").origin.notes[0]
    with pytest.raises(DataError, match="is a configuration"):
        qstkit.load(tmp_path / "a_conf.txt")


def test_kwiat_crosstalk_is_a_readout_error(load_text):
    crosstalk = np.kron([[0.9, 0.02], [0.1, 0.98]], [[0.99, 0.05], [0.01, 0.95]])
    text = format_kwiat_matrix(crosstalk=crosstalk) + "conf['Crosstalk'] = {}\n"
    assert_recovers_state(load_text(text.format(crosstalk.tolist())))
    with pytest.raises(DataError, match="columns sum to 1"):
        load_text(text.format((0.9 * crosstalk).tolist()))


def test_kwiat_json_with_windows_and_efficiencies_by_detector(load_text):
    efficiencies, rows = np.random.default_rng(0).uniform(0.5, 1, (4, 4)), []
    for a, b in PAIRS:
        used = [2 * (a in "VAL"), 1 + 2 * (b in "VAL")]
        mean = compute_mean(KETS[a], KETS[b], 2e6) * efficiencies[*used] + 4e6 * 5e6 * 3e-9 / 2
        counts = [4e6, 5e6, round(mean)]
        rows.append(
            {"basis": [a, b], "integration_time": 2, "counts": counts, "detectors_used": used}
        )
    content = {
        "n_qubits": 2,
        "n_detectors_per_qubit": 2,
        "coincidence_window": [[3] * 4] * 4,
        "relative_efficiency": efficiencies.tolist(),
        "measurement_states": {name: [str(complex(a)) for a in ket] for name, ket in KETS.items()},
        "data": rows,
    }
    assert_recovers_state(load_text(json.dumps(content), "a.json"))
    rows[3]["basis"] = ["H", "Q"]
    with pytest.raises(DataError, match=r"'basis' of names.*'Q'"):
        load_text(json.dumps(content), "a.json")


def test_kets_and_effects_in_array_files(tmp_path):
    rng = np.random.default_rng(2)
    rho = np.array([[5, 1j, 1], [-1j, 3, 0.5], [1, 0.5, 2]]) / 10
    bases = np.linalg.qr(rng.normal(size=(5, 3, 3, 2)) @ [1, 1j]).Q
    counts = (1e6 * np.einsum("soa,ab,sob->so", bases.conj(), rho, bases).real).round()
    effects, durations = np.einsum("soa,sob->soab", bases, bases.conj()), rng.integers(1, 4, 15)
    np.savez(tmp_path / "effects.npz", effects=effects, counts=counts, dims=[3])
    kets = bases.reshape(15, 3)
    np.savez(tmp_path / "kets.npz", kets=kets, n=counts.ravel() * durations, durations=durations)
    np.savetxt(tmp_path / "kets.txt", kets)
    np.savetxt(tmp_path / "counts.csv", counts, delimiter=",")
    assert_recovers_state(qstkit.load(tmp_path / "effects.npz"), rho)
    assert_recovers_state(qstkit.load(tmp_path / "kets.npz"), rho)
    assert_recovers_state(qstkit.load(tmp_path / "counts.csv", kets=tmp_path / "kets.txt"), rho)
    rows = [dict(enumerate(row)) for row in counts]
    assert_recovers_state(qstkit.load(rows, effects=effects), rho)
    assert_recovers_state(qstkit.load(counts, effects=tmp_path / "effects.npz", dims=[3]), rho)
