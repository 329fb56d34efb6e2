"""What every `Dataset` must do."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import qstkit
from qstkit.data import Dataset, Origin, ProjectorData, get_dataset_type
from qstkit.data.sharding import compute_checksum, compute_fingerprint
from qstkit.distributed.partitioning import partition_dataset
from tests.support import dense, examples
from tests.support.thread_group import run_on_threads


@pytest.fixture(params=[*examples.DATASETS, *examples.PROCESSES])
def data(request):
    return examples.create_dataset(request.param)


def assert_same_measurements(actual, expected):
    assert (type(actual), actual.dims, len(actual)) == (
        type(expected),
        expected.dims,
        len(expected),
    )
    assert compute_fingerprint(actual) == compute_fingerprint(expected)


def test_every_kind_has_an_example():
    kinds = {examples.create_dataset(name).kind for name in [*examples.DATASETS, "process"]}
    bases = Dataset, ProjectorData, qstkit.Counts
    classes = [cls for base in bases for cls in base.__subclasses__() if "kind" in vars(cls)]
    assert kinds == {cls.kind for cls in classes}


def test_rows_have_distinct_keys(data):
    assert len(set(data.row_keys.tolist())) == len(data) and data.row_keys.min() >= 0
    assert data.n + getattr(data, "input_count", 0) == len(data.dims)
    assert get_dataset_type(data.kind) is type(data)


def test_take_selects_by_slice_indices_and_mask(data):
    mask = np.arange(len(data)) % 3 == 1
    for index in slice(1, None, 3), np.flatnonzero(mask), mask:
        part = data.take(index)
        assert part.row_keys.tolist() == data.row_keys[mask].tolist()
        assert part.origin == data.origin


def test_concatenate_inverts_take(data):
    parts = [data.take(slice(start, None, 2)) for start in (1, 0)]
    joined = data.concatenate([parts[0], data.take(slice(0)), parts[1]])
    assert_same_measurements(joined, data)
    assert joined.origin == data.origin and joined.describe() == data.describe()


def test_fingerprint_depends_on_every_row_and_not_on_the_provenance(data):
    fingerprints = {compute_fingerprint(data.take(np.arange(len(data)) != row)) for row in range(9)}
    assert len(fingerprints | {compute_fingerprint(data)}) == 10
    assert_same_measurements(data.drop_provenance(), data)
    assert data.drop_provenance().origin == Origin()


@pytest.mark.parametrize("count", [1, 3, 11])
def test_shards_partition_the_rows(data, count):
    shards = [data.select_shard(index, count) for index in range(count)]
    assert sorted(np.concatenate([s.row_keys for s in shards])) == sorted(data.row_keys)
    assert max(map(len, shards)) <= len(data) / count + 8  # eight values share an X mask
    checksums = list(map(compute_checksum, shards))
    assert compute_fingerprint(shards[0], checksums) == compute_fingerprint(data)


def test_parts_are_repartitioned_by_key(data):
    def partition_part(group):
        return partition_dataset(data.listed().take(slice(group.rank, None, 3)), group)

    shards = run_on_threads(partition_part, 3)
    assert_same_measurements(shards[0].concatenate(shards), data.listed())
    assert shards[0].row_keys.max() < shards[1].row_keys.min()


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_saved_data_round_trip(data, suffix, tmp_path):
    data.save(path := tmp_path / f"data{suffix}")
    loaded = qstkit.load(path)
    assert_same_measurements(loaded, data)
    assert (loaded.origin, repr(loaded)) == (data.origin, repr(data))


def test_pickled_data_round_trip(data):
    assert_same_measurements(pickle.loads(pickle.dumps(data)), data)


@pytest.mark.parametrize("name", ["counts", "values with errors", "table"])
def test_selected_subsystems_are_data_of_the_partial_trace(name):
    from qiskit.quantum_info import partial_trace

    marginal = examples.create_dataset(name).select_subsystems([2, 0])
    expected = partial_trace(examples.RHO, [1]).reverse_qargs().data
    fit = qstkit.reconstruct(marginal, qstkit.solvers.LinearInversion())
    assert marginal.origin.qubits == (2, 0)
    assert np.abs(fit.density_matrix() - expected).max() < 0.03


def test_pickled_constant_columns_stay_broadcast():
    values = qstkit.Expectations.from_dict(dict.fromkeys(dense.list_labels(6), 0.0), shots=100)
    assert pickle.loads(pickle.dumps(values)).shots.strides == (0,)
    assert len(pickle.dumps(values)) < len(pickle.dumps(replace(values, shots=values.shots.copy())))


def test_a_kind_cannot_be_registered_twice():
    with pytest.raises(TypeError, match="kind='counts' is already registered"):
        type("Other", (qstkit.Counts,), {"kind": "counts"})
