from itertools import pairwise
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import qstkit
from qstkit import formats, measurements
from tests.support import dense


def load_all_parts(path, ranks):
    """Reading sends no message, so the ranks can run sequentially in one process."""
    comms = (SimpleNamespace(Get_rank=lambda k=k: k, Get_size=lambda: ranks) for k in range(ranks))
    return [formats.load_part(path, comm) for comm in comms]


def test_parts_of_many_pauli_values_end_with_an_x_mask(tmp_path):
    paulis = measurements.random_paulis(6, 0.4, seed=0)
    values = np.random.default_rng(0).uniform(-0.1, 0.1, len(paulis))
    data = qstkit.Expectations.from_arrays(6, paulis.x, paulis.z, values, 100)
    data.save(tmp_path / "data.h5")
    parts = load_all_parts(tmp_path / "data.h5", 3)
    assert all(a.paulis.x.max() < b.paulis.x.min() for a, b in pairwise(parts))
    assert np.ptp([len(part) for part in parts]) < 2 * 64
    np.testing.assert_array_equal(np.concatenate([part.values for part in parts]), data.values)


def create_sparse_counts():
    rng, settings = np.random.default_rng(0), measurements.random_settings(12, 70, seed=0)
    return qstkit.Counts.from_entries(settings, *rng.integers([[70], [4096]], size=(2, 900)))


def create_dense_counts():
    return dense.sample_counts(
        dense.create_density_matrix(dense.create_random_factor(3, 2, 0)), 100, 0
    )


@pytest.mark.parametrize(
    "create_data",
    [create_sparse_counts, create_dense_counts, lambda: create_dense_counts().expectations()],
)
def test_each_rank_reads_only_its_rows(create_data, tmp_path, monkeypatch):
    data, read, original = create_data(), [], h5py.Dataset.__getitem__
    data.save(tmp_path / "data.h5")

    def record_read(dataset, index):
        read.append(np.size(rows := original(dataset, index)))
        return rows

    monkeypatch.setattr(h5py.Dataset, "__getitem__", record_read)
    qstkit.load(tmp_path / "data.h5")
    once = sum(read)
    parts = load_all_parts(tmp_path / "data.h5", 3)

    assert np.ptp([len(part) for part in parts]) <= 1
    assert data.concatenate(parts).to_dict() == data.to_dict()
    assert sum(read) - once <= once + 6


def test_other_files_are_read_in_full(tmp_path):
    counts = create_dense_counts()
    counts.save(tmp_path / "counts.json")
    qstkit.reconstruct(counts).save(tmp_path / "fit.h5")
    assert [len(part) for part in load_all_parts(tmp_path / "counts.json", 2)] == [27, 27]
    assert [len(fit.data) for fit in load_all_parts(tmp_path / "fit.h5", 2)] == [27, 27]
