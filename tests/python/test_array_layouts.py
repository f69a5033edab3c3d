"""Axis order in every array format, and .npz and MATLAB files, against NumPy, SciPy and PyTorch."""

import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from format_checks import assert_reads, assert_rejected, get_copy_path, rotate_slices
from slice_tool import read_values, requires_copy_slices

pytestmark = requires_copy_slices


def generate_volume(shape, seed=0):
    return np.random.default_rng(seed).uniform(0, 120, shape).astype("f4")


def save_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file["a"] = array


def load_hdf5(path):
    with h5py.File(path) as file:
        return file["a"][()]


SAVERS = {
    "a.npy": np.save,
    "stored.npz": lambda path, array: np.savez(path, a=array),
    "deflated.npz": lambda path, array: np.savez_compressed(path, a=array),
    "a.pt": lambda path, array: torch.save(torch.from_numpy(array), path),
    "plain.mat": lambda path, array: scipy.io.savemat(path, {"a": array}),
    "deflated.mat": lambda path, array: scipy.io.savemat(path, {"a": array}, do_compression=True),
    "a.h5": save_hdf5,
}
LOADERS = {
    ".npy": np.load,
    ".npz": lambda path: np.load(path)["a"],
    ".pt": lambda path: torch.load(path, weights_only=True).numpy(),
    ".mat": lambda path: scipy.io.loadmat(path)["a"],
    ".h5": load_hdf5,
}
# The shape, the path's suffix, and the slice axis once axes of length 1 are removed.
LAYOUTS = [
    ((12, 48, 48), "", 0),
    ((48, 48, 12), "", 2),
    ((48, 48, 12, 1), "", 2),
    ((48, 48, 1, 12), "", 2),
    ((19, 23, 1), "", None),
    ((1, 19, 23, 1), "", None),
    ((8, 20, 20, 1), "", 0),
    ((1, 1, 8, 20, 20), "", 0),
    ((20, 1, 20, 8), "", 0),
    ((20, 20, 30), ":NHW", 0),
    ((20, 20, 3), ":HWN", 2),
    ((9, 19, 23), ":HWN", 2),
]


@pytest.mark.parametrize("name", SAVERS)
def test_reader_follows_slice_axis_and_writer_preserves_shape(tmp_path, name):
    volumes, expected = {}, {}
    for index, (shape, suffix, slice_axis) in enumerate(LAYOUTS):
        path = tmp_path / f"{index} {name}"
        array = generate_volume(shape, index)
        SAVERS[name](path, array)
        volume = np.moveaxis(array.squeeze(), slice_axis or 0, 0)
        volumes[path.with_name(path.name + suffix)] = rotate_slices(volume)
        expected[path] = np.moveaxis(rotate_slices(volume), 0, slice_axis or 0).reshape(shape)
    assert_reads(volumes, gain=1)
    for path, array in expected.items():
        np.testing.assert_array_equal(LOADERS[path.suffix](get_copy_path(path)), array, strict=True)


def test_slice_axis_is_inferred(tmp_path):
    volumes = {}
    for shape, order, slice_axis in [
        ((48, 48, 12), "F", 2),
        ((20, 20, 50), "F", 2),
        ((48, 40, 12), "F", 2),
        ((30, 20, 20), "F", 0),
        ((20, 20, 20), "C", 0),
        ((40, 32, 48), "C", 0),  # photographs
        ((20, 24, 96), "C", 0),
        ((110, 100, 51), "C", 0),  # sinograms
    ]:
        path = tmp_path / f"{shape}.npy"
        np.save(path, np.asarray(generate_volume(shape), order=order))
        volumes[path] = np.moveaxis(generate_volume(shape), slice_axis, 0)
    assert_reads(volumes)


@pytest.mark.parametrize(
    ("shape", "order"),
    [((20, 20, 50), "C"), ((48, 40, 12), "C"), ((24, 20, 18), "F"), ((20, 20, 20), "F")],
)
def test_ambiguous_slice_axis_is_rejected_with_both_interpretations(tmp_path, shape, order):
    np.save(tmp_path / "a.npy", np.zeros(shape, order=order))
    height, width, slice_count = shape
    assert_rejected(tmp_path / "a.npy", f"{slice_count} slices of {height} x {width} along axis 2")


@pytest.mark.parametrize("is_compressed", [False, True])
def test_archive_copy_preserves_other_members_for_every_dtype(tmp_path, is_compressed):
    rng = np.random.default_rng(int(is_compressed))
    volumes = {}
    for dtype in ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]:
        shape = (rng.integers(5, 9), *rng.integers(16, 30, 2))
        low_dose, full_dose = (
            (generate_volume(shape, seed) - 60 * ("u" not in dtype)) for seed in (1, 2)
        )
        low_dose, full_dose = low_dose.astype(dtype), full_dose.astype(dtype)
        save_npz = np.savez_compressed if is_compressed else np.savez
        save_npz(tmp_path / f"{dtype}.npz", axes="SCYX", X=low_dose[:, None], Y=full_dose[:, None])
        variables = {"dose": 0.25, "low": np.moveaxis(low_dose, 0, 2), "scanner": {"name": "a"}}
        variables["full_dose"] = np.moveaxis(full_dose, 0, 2)
        scipy.io.savemat(tmp_path / f"{dtype}.mat", variables, do_compression=is_compressed)
        volumes |= {
            tmp_path / f"{dtype}.npz:X": low_dose,
            tmp_path / f"{dtype}.mat:low:HWN": low_dose,
        }
    assert_reads(volumes, copy=True)
    assert_reads(
        {tmp_path / "f8 copy.npz:Y": full_dose, tmp_path / "f8 copy.mat:full_dose:HWN": full_dose}
    )
    assert_rejected(tmp_path / "f8.npz", "2 arrays: `X`, `Y`")
    assert_rejected(tmp_path / "f8.mat", "2 variables: `low`, `full_dose`")

    assert zipfile.ZipFile(tmp_path / "f8 copy.npz").testzip() is None
    arrays = np.load(tmp_path / "f8 copy.npz")
    assert (arrays.files, arrays["axes"], arrays["Y"].dtype) == (["axes", "X", "Y"], "SCYX", "f8")
    copied_variables = scipy.io.loadmat(tmp_path / "f8 copy.mat", simplify_cells=True)
    assert (copied_variables["dose"], copied_variables["scanner"]) == (0.25, {"name": "a"})
    np.testing.assert_array_equal(
        copied_variables["low"], variables["low"].astype("f4"), strict=True
    )


def test_big_endian_matlab_double_stored_as_uint8_round_trips(tmp_path):
    """MATLAB stores a double whose values are all small integers in a narrower type."""
    path = tmp_path / "a.mat"
    image = np.arange(72, dtype="u1").reshape(8, 9)
    fields = struct.pack(">4I4IHH4sII", 6, 8, 6, 0, 5, 8, 8, 9, 1, 1, b"a", 2, image.size)
    variable = fields + image.tobytes("F")
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\1\0MI"
    path.write_bytes(header + struct.pack(">II", 14, len(variable)) + variable)
    np.testing.assert_array_equal(LOADERS[".mat"](path), image)
    assert_reads({path: rotate_slices(image) / 2}, gain=0.5)
    np.testing.assert_array_equal(LOADERS[".mat"](get_copy_path(path)), rotate_slices(image) / 2)


@pytest.mark.parametrize("name", ["deflated.npz", "deflated.mat"])
def test_large_deflated_array_is_read_from_snapshots_and_checksummed(tmp_path, name):
    path = tmp_path / name
    volume = generate_volume((20, 256, 256)).round()
    SAVERS[name](path, np.moveaxis(volume, 0, 2) if path.suffix == ".mat" else volume)
    assert_reads({path: volume})
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)
    assert_rejected(path, "truncated or corrupt file")


def test_matlab_slices_first_output_spans_several_batches(tmp_path):
    path = tmp_path / "a.mat"
    volume = generate_volume((9, 520, 520))
    SAVERS["plain.mat"](path, volume)
    assert_reads({path: volume}, copy=True)
    np.testing.assert_array_equal(LOADERS[".mat"](get_copy_path(path)), volume)


def test_zip_archive_with_unpacked_npy_files_is_skipped(tmp_path):
    volume = generate_volume((2, 8, 9))
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        for index, image in enumerate(volume):
            np.save(tmp_path / f"{index}.npy", image)
            archive.write(tmp_path / f"{index}.npy", f"{index}.npy")
    assert_reads({tmp_path: volume})


def test_archive_without_images_is_skipped_unless_it_has_structs_or_complex_arrays(tmp_path):
    image = generate_volume((8, 9))
    np.savez(tmp_path / "image.npz", affine=np.eye(4), pixels=image)
    np.savez(tmp_path / "statistics.npz", mean=0.5, affine=np.eye(4))
    scipy.io.savemat(tmp_path / "labels.mat", {"ids": np.arange(50), "name": "a"})
    values, log = read_values(tmp_path)
    np.testing.assert_array_equal(values, image.ravel())
    assert "statistics.npz" in log
    assert "labels.mat" in log
    scipy.io.savemat(tmp_path / "labels.mat", {"scan": {"pixels": image}})
    assert_rejected(tmp_path / "labels.mat", "structs")
    scipy.io.savemat(tmp_path / "labels.mat", {"scan": image * 1j})
    assert_rejected(tmp_path / "labels.mat", "`scan` has complex values")
