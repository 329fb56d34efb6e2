"""The strings in saved files, which no rename in the source may change. New ones may be added."""

import json
import re
from dataclasses import fields

import pytest

import qstkit
from qstkit import circuits, measurements, solvers
from qstkit.solvers.serialization import SAVED_SOLVERS, decode_solver, encode_solver

ORIGIN_KEYS = (
    "qpy qubits backend physical_qubits job_ids time notes sampler_options opposite_orders"
)
DATA_KEYS = {
    "counts": "settings counts readout passes origin",
    "expectations": "qubits x z values shots errors source origin",
    "expectationtable": "values shots errors origin",
    "projections": "settings outcomes counts origin",
}
FIT_KEYS = (
    "factor_real factor_imag floor converged history notes reference solver seconds seed "
    "data_kind data"
)
SOLVER_OPTIONS = {
    "Auto": "rank",
    "LinearInversion": "",
    "MaximumLikelihood": "rank max_iterations tolerance",
    "MiFGD": "rank momentum step max_iterations tolerance start",
    "LocalSFGD": "rank local_steps workers batch_size step schedule max_iterations tolerance start",
    "AsynchronousSFGD": "rank momentum updates max_iterations tolerance",
}
CIRCUIT = circuits.random(2, seed=0)


def assert_has_keys(record, keys):
    assert set(keys.split()) <= record.keys()


def save_and_parse(value, path):
    value.save(path)
    return json.loads(path.read_text())


def create_dataset(kind):
    counts = qstkit.measure(CIRCUIT, mitigate=True, seed=0)
    return {
        "counts": counts,
        "expectations": counts.expectations(),
        "expectationtable": measurements.simulate_paulis(CIRCUIT, seed=0),
        "projections": qstkit.Projections.from_dict({"H": 75, "V": 25, "D": 65, "R": 60}),
    }[kind]


@pytest.mark.parametrize("kind", DATA_KEYS)
def test_datasets_and_fits(kind, tmp_path):
    data = create_dataset(kind)
    record = save_and_parse(data, tmp_path / "data.json")
    assert record["format"] == f"qstkit.{kind}"
    assert_has_keys(record, DATA_KEYS[kind])
    assert_has_keys(record["origin"], ORIGIN_KEYS)
    if kind == "counts":
        assert_has_keys(record["readout"], "model matrices shots calibration")
    record = save_and_parse(qstkit.reconstruct(data), tmp_path / "fit.json")
    assert (record["format"], record["data_kind"]) == ("qstkit.fit", kind)
    assert_has_keys(record, FIT_KEYS)


def test_every_field_of_an_origin_is_saved():
    origin = measurements.Origin(**{field.name: "value" for field in fields(measurements.Origin)})
    assert measurements.Origin.from_record(origin.to_record()) == origin


def test_run_record(tmp_path):
    qstkit.measure(CIRCUIT, mitigate=True, record=tmp_path / "run.json")
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["format"] == "qstkit.run"
    assert_has_keys(record, "tag instance jobs plan harvests")
    plan_keys = "manifest shots parts calibration_states origins circuits options shot_seconds"
    assert_has_keys(record["plan"], plan_keys)
    assert_has_keys(record["harvests"]["0"], "entries calibration time qubit_outcomes")


def test_checkpoint_keys_and_stage_labels(tmp_path):
    settings = measurements.all_settings(2)[:8]
    counts = qstkit.measure(CIRCUIT, settings=settings, seed=0)
    qstkit.reconstruct(counts, checkpoint=tmp_path / "checkpoint.json")
    record = json.loads((tmp_path / "checkpoint.json").read_text())
    assert (record["format"], record["fit"]["solver"]) == ("qstkit.checkpoint", "Auto")
    assert_has_keys(record["fit"], "data solver seed rank")
    assert_has_keys(
        record["runs"]["0"],
        "stage finished state_kind factor_real factor_imag floor converged history notes",
    )
    stages = {run["stage"] for run in record["runs"].values()}
    assert {"least squares", "rank 1", "likelihood", "identifiability"} <= stages


@pytest.mark.parametrize("name", SOLVER_OPTIONS)
def test_solver_names_and_options(name):
    solver = decode_solver(name, {})
    saved_name, options = encode_solver(solver)
    assert saved_name == name and decode_solver(name, options) == solver
    assert_has_keys(options, SOLVER_OPTIONS[name])


def test_every_option_of_every_solver_is_saved():
    classes = {name: getattr(solvers, name) for name in solvers.__all__}
    expected = {
        name: {field.name for field in fields(value)}
        for name, value in classes.items()
        if isinstance(value, type) and solvers.Solver in value.__mro__[1:]
    }
    assert {name: set(options.values()) for name, options in SAVED_SOLVERS.values()} == expected


def test_saved_experiment():
    framework = pytest.importorskip("qiskit_experiments.framework")
    from qstkit import experiment

    settings = {"solver": {"name": "Auto", "options": {"rank": 2}}, "device": "cpu", "seed": 3}
    fitter = experiment.Fitter(solvers.Auto(2), "cpu", 3)
    assert fitter.__json_encode__() == settings
    assert experiment.Fitter.__json_decode__(settings) == fitter
    values = [
        fitter,
        experiment.StateTomography(CIRCUIT),
        experiment.MitigatedStateTomography(CIRCUIT),
        experiment.StateTomographyAnalysis(),
    ]
    text = json.dumps(values, cls=framework.ExperimentEncoder)
    assert set(re.findall(r'"name": "(\w+)", "module": "(qstkit[\w.]*)"', text)) == {
        ("Fitter", "qstkit.experiment.fitter"),
        ("StateTomography", "qstkit.experiment.tomography"),
        ("MitigatedStateTomography", "qstkit.experiment.tomography"),
        ("StateTomographyAnalysis", "qstkit.experiment.analysis"),
    }
