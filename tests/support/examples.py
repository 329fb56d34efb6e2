"""The examples that the contract suites run on. Add one for each new dataset or state model."""

import functools
from dataclasses import replace

import numpy as np

import qstkit
from qstkit import measurements
from qstkit.data import Origin
from qstkit.solvers.channels.solver import ChannelSolver
from qstkit.states import ChannelState, LowRankState, StabilizerState, TensorNetworkState
from tests.support import channels, dense, product_states, qudits

RHO = dense.apply_damping(dense.create_random_factor(3, 1, 0), 0.1)
PRODUCT_STATE = product_states.ProductState(
    np.array([[0.6, 0.5, -0.4], [-0.1, 0.7, 0.3], [0.2, -0.3, 0.8]])
)
TENSOR_STATE = TensorNetworkState(
    [
        np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]
        for seed, shape in enumerate([(1, 2, 1, 2), (2, 2, 2, 2), (2, 2, 1, 1)])
    ],
    chain=[1, 2, 0],
)


def sample_calibrated_counts():
    matrices = dense.create_readout_matrices(3)
    passes = [dense.sample_counts(RHO, 1000, seed, readout=matrices) for seed in range(3)]
    return qstkit.Counts.from_passes(passes).with_readout(matrices, 10**5)


def sample_values(fraction=1.0, shots=2000):
    values = np.array(
        [dense.compute_expectation(RHO, label) for label in dense.list_labels(3, "IXYZ")[1:]]
    )
    rng = np.random.default_rng(1)
    means = dict(
        zip(
            dense.list_labels(3, "IXYZ")[1:],
            2 * rng.binomial(shots, (1 + values) / 2) / shots - 1,
            strict=True,
        )
    )
    labels = measurements.random_paulis(3, fraction, seed=1)
    return qstkit.Expectations.from_dict({label: means[label] for label in labels}, shots)


def sample_values_with_errors():
    values, errors = sample_values(shots=10**8), np.linspace(0.01, 0.03, 63)
    noisy = np.random.default_rng(2).normal(values.values, errors)
    return replace(values, values=noisy, shots=None, errors=errors)


def sample_table(fraction=1.0):
    values, table = sample_values(fraction), np.full((8, 8), np.nan)
    table[values.paulis.x, values.paulis.z] = values.values
    return qstkit.ExpectationTable.from_array(table, shots=2000)


def sample_projections(count=216, **terms):
    rng, settings = np.random.default_rng(3), measurements.all_settings(3)
    rows, outcomes = np.divmod(rng.permutation(216)[:count], 8)
    durations = rng.uniform(1, 2, count)
    means = 2000 * durations * dense.compute_probabilities(RHO, settings)[rows, outcomes]
    counts = rng.poisson(means + terms.get("accidentals", 0))
    return qstkit.Projections.from_arrays(
        settings[rows], outcomes, counts, durations=durations, **terms
    )


#: By name, a function that returns data, and their true density matrix.
DATASETS = {
    "counts": (lambda: dense.sample_counts(RHO, 2000, 0), RHO),
    "calibrated counts in passes": (sample_calibrated_counts, RHO),
    "incomplete counts": (
        lambda: dense.sample_counts(RHO, 2000, 0, measurements.random_settings(3, 22, seed=0)),
        RHO,
    ),
    "values with shots": (lambda: sample_values(0.9), RHO),
    "values with errors": (sample_values_with_errors, RHO),
    "values from counts": (lambda: dense.sample_counts(RHO, 2000, 0).expectations(), RHO),
    "table": (sample_table, RHO),
    "incomplete table": (lambda: sample_table(0.9), RHO),
    "projections": (lambda: sample_projections(accidentals=2.5, efficiencies="fit"), RHO),
    "incomplete projections": (lambda: sample_projections(150), RHO),
    "qubit and qutrit": (lambda: qudits.sample_counts(qudits.RHO, 3000), qudits.RHO),
    "product effects": (lambda: qudits.sample_product_counts(qudits.RHO, 3000), qudits.RHO),
    "kets": (lambda: qudits.sample_ket_counts(qudits.RHO, 3000), qudits.RHO),
    "local unitaries": (lambda: qudits.sample_local_unitaries(RHO, 60, 800), RHO),
}
STATES = {
    "pure": LowRankState.from_factor(dense.create_random_factor(3, 1, 1)),
    "rank 2 with white noise": LowRankState.from_factor(dense.create_random_factor(3, 2, 2, 0.9)),
    "qubit and qutrit": LowRankState.from_matrix(qudits.RHO).with_dims(qudits.DIMS),
    "product": PRODUCT_STATE,
    "tensor network": TENSOR_STATE,
    "mixed stabilizer state": StabilizerState.from_labels(["-XYI", "ZZY"]),
    "matrix product state": TensorNetworkState.from_factor(dense.create_random_factor(3, 1, 4)),
}
#: The names of the pairs of data and state model, for `create_fit_problem`.
FIT_PROBLEMS = [*DATASETS, "product state", "tensor network"]
#: By name, a map from one qubit to two. `create_dataset` and `create_fit_problem` take these too.
PROCESSES = {"process": channels.create_encoder(), "lossy process": channels.create_encoder(0.4)}
STATES["channel"] = ChannelState.from_kraus_operators(np.array(PROCESSES["process"].data))


@functools.cache
def create_dataset(name):
    if name in PROCESSES:
        data = channels.sample_calibrated_counts(PROCESSES[name], 3000, 0)
        return replace(data, origin=Origin(backend="example"))
    return replace(DATASETS[name][0](), origin=Origin(backend="example"))


@functools.cache
def create_fit_problem(name):
    """Return data, a solver for them, and their true state in the solver's state model."""
    if name == "product state":
        counts = dense.sample_counts(PRODUCT_STATE.to_matrix(), 2000, 0)
        return counts, product_states.ProductFit(), PRODUCT_STATE
    if name == "tensor network":
        truth, readout = TensorNetworkState(TENSOR_STATE.tensors), dense.create_readout_matrices(3)
        counts = dense.sample_counts(truth.to_matrix(), 2000, 0, readout=readout)
        return counts.with_readout(readout, 10**5), qstkit.solvers.TensorNetwork(), truth
    data = create_dataset(name)
    if name in PROCESSES:
        truth = ChannelState.from_kraus_operators(np.array(PROCESSES[name].data))
        return data, ChannelSolver(), truth
    truth = LowRankState.from_matrix(DATASETS[name][1]).with_dims(data.dims)
    return data, qstkit.solvers.Auto(), truth
