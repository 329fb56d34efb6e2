import h5py
import numpy as np
import pytest
import scipy.io

import qstkit
from qstkit import DataError
from tests.support import dense

SETTINGS = dense.list_labels(2, "ZXY")
TABLE = np.random.default_rng(0).multinomial(200, [0.1, 0.2, 0.3, 0.4], 9)
EXPECTED = qstkit.Counts.from_array(SETTINGS, TABLE).to_dict()


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


WRITERS = {
    "a.npy": np.save,
    "a.npz": lambda path, array: np.savez(path, table=array, shots=200),
    "a.MAT": lambda path, array: scipy.io.savemat(path, {"t": array, "n": 2, "by": "me"}),
    "hdf5.mat": lambda path, array: save_hdf5(path, {"t": array.T}),
    "a.h5": lambda path, array: save_hdf5(path, {"run/t": array, "by": "me"}),
    "a.txt": np.savetxt,
    "a.csv": lambda path, array: np.savetxt(path, array, delimiter=","),
    "a.json": lambda path, array: path.write_text(str(array.tolist())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container(tmp_path, name):
    WRITERS[name](tmp_path / name, TABLE)
    assert qstkit.load(tmp_path / name, settings="ZXY").to_dict() == EXPECTED


@pytest.mark.parametrize(("array", "shots"), [(TABLE.T, None), (TABLE / 200, 200), (TABLE, 200)])
def test_transposes_and_probabilities(array, shots):
    assert qstkit.load(array, settings="ZXY", shots=shots).to_dict() == EXPECTED


def test_a_bare_array_from_a_spreadsheet(load_text):
    counts = load_text('Run 7\n\n"650";350,5;\n;;\n600;1.400;\n750;250;\n', settings="XYZ")
    assert counts.rows().tolist() == [[650, 350.5], [600, 1400], [750, 250]]
    with pytest.raises(DataError, match=r"line 2.*'n/a'"):
        load_text("1,2\n3,n/a\n5,6\n", settings="XYZ")


def test_ways_to_state_the_settings(tmp_path):
    (tmp_path / "order.txt").write_text("\n".join(SETTINGS))
    for stated in ("zxy", SETTINGS, ",".join(SETTINGS), tmp_path / "order.txt"):
        assert qstkit.load(TABLE, settings=stated).to_dict() == EXPECTED
    left = qstkit.load(np.array([[1, 2, 3, 4]]), settings=["XZ"], qubit_order="left")
    assert left.to_dict() == {"ZX": {"00": 1, "10": 2, "01": 3, "11": 4}}


def test_choosing_among_arrays(tmp_path):
    path = tmp_path / "runs.h5"
    save_hdf5(path, {"a": TABLE + 1, "b": np.stack([TABLE + 2, TABLE])})
    assert qstkit.load(path, settings="ZXY", dataset="b[1]").to_dict() == EXPECTED
    for dataset, message in [
        (None, r"several.*'b' \(2, 9, 4\)"),
        ("c", "no array 'c'"),
        ("b", "2 samples"),
        ("b[2]", "outside"),
    ]:
        with pytest.raises(DataError, match=message):
            qstkit.load(path, settings="ZXY", dataset=dataset)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (TABLE, {}, "state their order"),
        (np.full((27, 8), 0.125), {}, "state their order"),
        (TABLE[:8], {"settings": "XYZ"}, "list the settings"),
        (TABLE, {"settings": ["XX"]}, "shape"),
        (TABLE / 200, {"settings": "XYZ"}, "state the shots"),
        (-TABLE, {"settings": "XYZ"}, "non-negative"),
    ],
)
def test_bad_arrays(array, options, message):
    with pytest.raises(DataError, match=message):
        qstkit.load(array, **options)


def test_pickles_are_never_read(tmp_path):
    class UnsafePickle:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    np.save(tmp_path / "a.npy", np.array([UnsafePickle()]))
    np.savez(tmp_path / "a.npz", np.array([UnsafePickle()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(DataError):
            qstkit.load(tmp_path / name, settings="XYZ")
    assert not (tmp_path / "marker").exists()


def test_a_matlab_file_that_crashes_scipy(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"t": TABLE})
    content = bytearray(path.read_bytes())
    content[170] = 0  # the length of the name
    path.write_bytes(content)
    with pytest.raises(DataError, match="damaged"):
        qstkit.load(path, settings="XYZ")
