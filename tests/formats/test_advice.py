"""Every option that a message suggests is passed, in Python and on the command line."""

import ast
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import qstkit
from benchmarks import photons
from qstkit import DataError
from qstkit.cli import main
from qstkit.data.counts_list import CountsList
from tests.support import dense

CASES = Path(__file__).parent / "cases"
WHOLE = "{0}X,60,40\n{0}Y,50,50\n{0}Z,70,30\n"


def add_columns(header, *columns):
    rows = zip("HVDR", (700, 300, 600, 500), *columns, strict=True)
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def extract_advice(message, placeholder=None):
    """Yield the keyword arguments and the command-line arguments of each suggestion."""
    for python, shell in re.findall(r"`([^`]+)` or `([^`]+)`", " ".join(message.split())):
        python = re.sub(r"\bN\b|(?<=')ROLE", str(placeholder), python)
        keywords = ast.parse(f"load({python})", mode="eval").body.keywords
        arguments = shlex.split(re.sub(r"\bN\b|ROLE", str(placeholder), shell))
        yield {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}, arguments


def run_fit(*arguments):
    result = CliRunner().invoke(main, ["fit", *map(str, arguments), "--json", "--quiet"])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("text", "message", "placeholder"),
    [
        ((CASES / "two_samples.csv").read_text(), "'sample' separates", None),
        ("it's a=b,setting,0,1\n" + WHOLE.format("no 1,") + WHOLE.format("no 2,"), "a=b", None),
        ("T (K),setting,0,1\n" + WHOLE.format("4,") + WHOLE.format("300,"), "'4', '300'", None),
        ((CASES / "percent.csv").read_text(), "state the shots", 200),
        ("pauli,value,,pauli,value\nX,.3,,X,.1\nY,.2,,Y,0\nZ,.5,,Z,0", "second table.*#3", None),
        ("H,7,,H,1\nV,3,,V,2\nD,6,,D,2\nR,5,,R,2", "second table", None),
        (add_columns("projector,count,Dauer", (1, 1, 1.1, 1)), "'Dauer' could change", "duration"),
        (add_columns("projector,count,xyz", [20] * 4), "'xyz' could change", "accidentals"),
        (add_columns("projector,count,valid", "yyny"), "'valid' could change", "ignore"),
        (add_columns("projector,count,time", (1, 1, 1.1, 1)), "'time' varies", None),
        (add_columns("projector,count,counts", (7, 3, 6, 4)), "both name the count", None),
        (add_columns("projector,port 1,port 2", (7, 3, 6, 4)), "is unknown", None),
        (add_columns("projector,rate (Hz)"), "need the integration time", 10),
        (add_columns("projector,rate,acc,duration", [5] * 4, [2] * 4), "has no unit", None),
        (add_columns("projector,cc,s1,s2,duration", *[[10**5] * 4] * 2, [1] * 4), "window", 5e-9),
        (add_columns("projector,count") + "\nH,690", "has 2 rows", None),
        ("setting,0,1,accidentals\nX,60,40,2\nY,50,50,2\nZ,70,30,2", "several counts", None),
        ("H,1.61\nV,0.69\nD,1.38\nR,1.15", "noise is unknown", 0.002),
        ("pauli,value,delta\nX,.3,.02\nY,.2,.02\nZ,.5,.02", "'delta' could change", "error"),
        ("pauli,value,std\nX,.3,.95\nY,.2,.98\nZ,.5,.87", "single shots", 1000),
        (
            "setting,0,1\n" + WHOLE.format("") + "setting,0,1\n" + WHOLE.format(""),
            "end to end",
            None,
        ),
        (add_columns("projector,count,Zeit", ["0:00:10"] * 3 + ["0:00:11"]), "'Zeit'", "duration"),
        ("setting,bits,n\nX,000,6\nX,010,4\nY,000,5\nY,010,5\nZ,010,3", "were measured", None),
        ("60,40\n50,50\n70,30\n", "state their order", None),
        ("700\n300\n600\n500\n", "state their order", None),
        ("[{'0': 6, '1': 4}, {'0': 5, '1': 5}, {'0': 7, '1': 3}]", "state their order", None),
        ('{"a": {"X": 0.1, "Y": 0, "Z": 0.5}, "b": {"X": 0, "Y": 0, "Z": 1}}', "2 samples", None),
        ((CASES / "wave-plate-angles/counts.csv").read_text(), "wave-plate angles", None),
        ("setting,outcome,Anzahl\nX,0,6\nX,1,4\nY,0,5\nY,1,5\nZ,0,7\nZ,1,3", "'Anzahl'", "count"),
    ],
)
def test_the_advice_of_an_error_works(tmp_path, text, message, placeholder):
    (path := tmp_path / "data.csv").write_text(text)
    with pytest.raises(DataError, match=message) as error:
        qstkit.load(path)
    suggestions = list(extract_advice(str(error.value), placeholder))
    assert suggestions
    for options, arguments in suggestions:
        loaded = qstkit.load(path, **options)
        datasets = loaded.values() if isinstance(loaded, dict) else [loaded]
        for data, printed in zip(datasets, run_fit(path, *arguments), strict=True):
            expected = qstkit.reconstruct(data).to_dict()
            assert (printed["data"], printed["notes"]) == (expected["data"], expected["notes"])
            # The command line runs the reference kernels, which round differently.
            assert printed["floor"] == pytest.approx(expected["floor"], abs=1e-12)


@pytest.mark.parametrize(
    ("path", "placeholder", "expected"),
    [
        ("runtime-job-json/job-result.json", None, 0.925),
        ("negative-quasi-probabilities/corrected.json", 1000, 0.9913),
        ("flat-count-vector/run.mat", None, 0.925),
        ("lab-log-columns/counts.csv", 0, 0.925),
        ("unlabelled-projectors/run.json", None, 0.925),
        ("one-file-per-setting/*.csv", None, 0.925),
        ("wave-plate-angles/counts.csv", None, 0.95),
    ],
)
def test_following_the_first_advice_of_inspect_leads_to_the_fidelity(path, placeholder, expected):
    arguments = list(map(str, sorted(CASES.glob(path))))
    for _ in range(3):
        result = CliRunner().invoke(main, ["inspect", *arguments, "--json"])
        if (error := json.loads(result.stdout)["error"]) is None:
            break
        assert result.exit_code == 2
        arguments += next(extract_advice(error, placeholder))[1]
    (printed,) = run_fit(*arguments, "--target", (CASES / path).with_name("target.npy"))
    assert printed["fidelity"]["value"] == pytest.approx(expected, abs=0.02)


def test_a_saved_sweep_has_one_sample_for_each_member(tmp_path):
    members = [qstkit.Counts.from_array(list("XYZ"), [[50, 50], [50, 50], [k, 9]]) for k in (1, 90)]
    CountsList(members).save(path := tmp_path / "sweep.json")
    assert len(qstkit.load(path)) == 2
    assert qstkit.load(path, sample=1).to_dict() == members[1].to_dict()
    assert "Data '1'" in str(qstkit.formats.inspect(path))
    assert [result["sample"] for result in run_fit(path, "--all-samples")] == ["0", "1"]


def test_inspect_shows_roles_and_what_is_missing(tmp_path):
    (path := tmp_path / "a.csv").write_text("basis;0;1;operator\nX;6;4;me\nZ;7;3;me\n")
    result = CliRunner().invoke(main, ["inspect", str(path)])
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert {
        "Container text, separated by ';'",
        "Column 'basis' label",
        "Columns '0', '1' one outcome each",
        "Measured 2 of 3 settings, 20 shots; Y was not measured",
        "Note Unused columns: 'operator'.",
    } <= set(lines)


@pytest.mark.parametrize(
    ("label_step", "options"),
    [(-1, {}), (-1, {"qubit_order": "left"}), (1, {"bit_order": "left"})],
)
@pytest.mark.parametrize("setting_count", [81, 45])
def test_a_poor_fit_names_the_orders_that_fit(tmp_path, label_step, options, setting_count):
    target = dense.create_random_factor(4, 1, 3)[:, 0]
    rho = dense.apply_damping(target, 0.03)
    counts = dense.sample_counts(rho, 300, 0).take(
        np.random.default_rng(0).permutation(81)[:setting_count]
    )
    content = {label[::label_step]: row for label, row in counts.to_dict().items()}
    (path := tmp_path / "counts.json").write_text(json.dumps(content))
    summary = qstkit.reconstruct(qstkit.load(path, **options)).summary()
    assert "drift" not in summary
    (first, arguments), (second, _) = extract_advice(summary)
    assert qstkit.load(path, **(options | first)).to_dict() == counts.to_dict()
    assert qstkit.reconstruct(qstkit.load(path, **(options | second))).goodness.ok
    assert run_fit(path, *arguments)[0]["goodness"]["ok"]


def test_a_poor_fit_names_unequal_detectors(tmp_path):
    target, rng = dense.create_random_factor(2, 1, 5)[:, 0], np.random.default_rng(0)
    probabilities = photons.compute_probabilities(rho := dense.apply_damping(target, 0.1), "HVDARL")
    rows = [
        f"{k},{rng.poisson(1e5 * p * photons.compute_efficiency(k))}"
        for k, p in probabilities.items()
    ]
    (path := tmp_path / "counts.csv").write_text("\n".join(rows))
    ((options, arguments),) = extract_advice(qstkit.reconstruct(qstkit.load(path)).goodness.cause)
    estimate = qstkit.reconstruct(qstkit.load(path, **options)).fidelity(target)
    assert abs(estimate.value - (target.conj() @ rho @ target).real) < 3 * estimate.error < 0.02
    ratios = run_fit(path, *arguments)[0]["efficiency_ratios"]
    for ratio, expected in zip(ratios, [1.2, 0.75], strict=True):
        assert abs(ratio["value"] - expected) < 3 * ratio["error"] < 0.15
    assert run_fit(path, "--efficiencies", "1,1.2,0.75,0.9")[0]["goodness"]["ok"]


def test_drift_is_not_attributed_to_an_option():
    rho, rng = (
        dense.create_density_matrix(dense.create_random_factor(2, 1, 5, 0.98)),
        np.random.default_rng(0),
    )
    goodness = qstkit.reconstruct(photons.simulate_misalignment(rho, rng)).goodness
    assert (goodness.ok, goodness.cause) == (False, None)


def test_each_sample_gets_its_own_output_file(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("sample,setting,0,1\n" + WHOLE.format("../a,") + WHOLE.format("b,"))
    results = run_fit(path, "--all-samples", "--out", tmp_path / "{sample}.npy")
    assert [result["sample"] for result in results] == ["../a", "b"]
    assert sorted(file.name for file in tmp_path.glob("*.npy")) == ["..%2Fa.npy", "b.npy"]
    result = CliRunner().invoke(
        main, ["fit", str(path), "--all-samples", "--out", str(tmp_path / "a.npy")]
    )
    assert (result.exit_code, "must contain {sample}" in result.output) == (2, True)
