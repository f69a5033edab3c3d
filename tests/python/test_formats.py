"""The readers and writers, compared with NumPy, PyTorch, h5py, Pillow and tifffile."""

import os
import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import torch
from format_checks import assert_reads, assert_rejected, get_copy_path
from PIL import Image
from slice_tool import requires_copy_slices

pytestmark = requires_copy_slices

STACK = np.random.default_rng(0).uniform(0, 120, (5, 19, 23))
TENSOR = torch.tensor(STACK).float()
MATLAB_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"


def save_hdf5(path, array, name="data", **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=array, **options)


def test_npy_round_trips_every_dtype_order_and_shape(tmp_path):
    dtypes = ("<f4", ">f4", ">f8", "<f2", "u1", ">u2", "i2", "<i8")
    arrays = [(STACK - 60 * ("u" not in dtype)).astype(dtype) for dtype in dtypes]
    shapes = ((19, 23), (5, 1, 19, 23), (1500, 2, 7), (40, 3, 700), (2, 3, 20000))
    arrays += [np.random.default_rng(1).random(shape, "f4") for shape in shapes]
    arrays += [np.asfortranarray(array) for array in arrays]
    arrays_by_path = {tmp_path / f"{index}.npy": array for index, array in enumerate(arrays)}
    for path, array in arrays_by_path.items():
        np.save(path, array)
    assert_reads(arrays_by_path, copy=True)
    for path, array in arrays_by_path.items():
        np.testing.assert_array_equal(np.load(get_copy_path(path)), array.astype("f4"), strict=True)


def test_tensor_views_and_dtypes_round_trip(tmp_path):
    tensors = {
        "channel": TENSOR[:, None],
        "view": TENSOR[1::2, 2:, 3:20:2].mT,
        "expanded": TENSOR[:1, :, :1].expand(3, 19, 8),
        "parameter": torch.nn.Parameter(TENSOR),
        "bfloat16": TENSOR.bfloat16(),
        "uint16": TENSOR.to(torch.uint16),
    }
    for name, tensor in tensors.items():
        torch.save(tensor, tmp_path / f"{name}.pt")
    arrays_by_path = {
        tmp_path / f"{name}.pt": tensor.detach().float() for name, tensor in tensors.items()
    }
    assert_reads(arrays_by_path, copy=True)
    tensors_by_copy_path = {get_copy_path(path): tensor for path, tensor in arrays_by_path.items()}
    assert_reads(tensors_by_copy_path)
    for path, tensor in tensors_by_copy_path.items():
        assert zipfile.ZipFile(path).testzip() is None
        assert torch.equal(torch.load(path, weights_only=True, mmap=True), tensor)


def test_tensor_is_selected_from_tuple_or_dictionary(tmp_path):
    content = {"dose": 0.25, "ids": torch.arange(5), "low": TENSOR.double(), "full": TENSOR[1:] + 1}
    torch.save((content["low"], content["full"]), tmp_path / "tuple.pt")
    tensors_by_selector = {f"{tmp_path}/tuple.pt:1": content["full"]}
    for is_zip, protocol in (True, 2), (True, 5), (False, 2), (False, 4):
        path = tmp_path / f"{is_zip}{protocol}.pt"
        torch.save(content, path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
        tensors_by_selector |= {f"{path}:{name}": content[name] for name in ("low", "full")}
    assert_reads(tensors_by_selector)
    assert_rejected(path, "`low`, `full`")


def test_pickle_code_is_not_executed(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    torch.save({"extra": DirectoryCreator(), "images": TENSOR}, tmp_path / "a.pt")
    assert_reads({tmp_path / "a.pt": TENSOR})
    assert not (tmp_path / "created").exists()


def test_hdf5_round_trips_every_dtype_and_compression(tmp_path):
    arrays_by_path = {}
    for dtype, options in {
        "f2": {},
        ">i2": {"compression": "gzip", "chunks": (2, 1, 7, 9), "shuffle": True},
        "i4": {"compression": "lzf", "chunks": (3, 1, 19, 23), "fletcher32": True},
        "u2": {"scaleoffset": 0},
    }.items():
        path = tmp_path / f"{len(arrays_by_path)}.h5"
        arrays_by_path[path] = np.sort(STACK.astype(dtype))[:, None]
        arrays_by_path[path][:2] = 7  # long constant runs exercise the compressors
        save_hdf5(path, arrays_by_path[path], "scans/low dose", **options)
        save_hdf5(path, np.arange(5), "ids")
    assert_reads(arrays_by_path, copy=True)
    for path, array in arrays_by_path.items():
        with h5py.File(get_copy_path(path)) as file:
            np.testing.assert_array_equal(file["scans/low dose"], array.astype("f4"), strict=True)


def test_matlab_v73_copy_has_header_and_class(tmp_path):
    path = tmp_path / "a.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file["low"] = STACK
    with path.open("r+b") as file:
        file.write(MATLAB_HEADER)
    assert_reads({path: STACK}, copy=True)
    assert get_copy_path(path).read_bytes().startswith(MATLAB_HEADER)
    with h5py.File(get_copy_path(path)) as file:
        assert file["low"].attrs["MATLAB_class"] == b"single"
        np.testing.assert_array_equal(file["low"], STACK.astype("f4"))


def test_public_hdf5_files_match_h5py(test_data):
    images = {}
    for path in (test_data / "formats" / "hdf5").iterdir():

        def collect_image(name, item, path=path):
            if isinstance(item, h5py.Dataset) and item.ndim in (2, 3) and item.dtype.kind in "fiu":
                images[f"{path}:{name}"] = item[()]

        with h5py.File(path) as file:
            file.visititems(collect_image)
    assert len(images) > 30
    assert_reads(images)


def test_directory_tree_is_read_in_natural_order_without_non_images(tmp_path):
    directory = tmp_path / "données: été"
    names = ("p 2/9.PNG", "p 2/10", "p 10/deep/a.png")
    arrays = [STACK[i, i:, : 20 - i].astype("u1") for i in range(3)]
    for name, array in zip(names, arrays, strict=True):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(directory / name, "PNG")
    for name in (".DS_Store", "README", "Thumbs.db", "p 2/._9.PNG", "notes.txt"):
        (directory / name).write_text("not an image")
    (directory / "p 2" / "loop").symlink_to(directory)
    os.mkfifo(directory / "pipe")
    assert_reads({directory: np.concatenate([array.ravel() for array in arrays])})


WRITERS_BY_FILE_NAME = {
    "a.npy": lambda path: np.save(path, STACK),
    "a.pt": lambda path: torch.save(TENSOR, path),
    "old.pt": lambda path: torch.save(TENSOR, path, _use_new_zipfile_serialization=False),
    "a.npz": lambda path: np.savez_compressed(path, STACK),
    "a.mat": lambda path: scipy.io.savemat(path, {"a": STACK.T}),
    "deflated.mat": lambda path: scipy.io.savemat(path, {"a": STACK.T}, do_compression=True),
    "stack.tif": lambda path: tifffile.imwrite(
        path, STACK.astype("u2"), imagej=True, truncate=True
    ),
    "a.h5": lambda path: save_hdf5(path, STACK),
    "a.png": lambda path: Image.fromarray(STACK[0].astype("u1")).save(path),
    "a.tif": lambda path: tifffile.imwrite(path, STACK[0]),
}


@pytest.mark.parametrize("name", WRITERS_BY_FILE_NAME)
def test_truncated_file_is_rejected(tmp_path, name):
    path = tmp_path / name
    WRITERS_BY_FILE_NAME[name](path)
    os.truncate(path, path.stat().st_size - 30)
    assert_rejected(path, "copy or download it again")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 3, 20, 20)), "(2, 3, 20, 20)"),
        (np.zeros((20, 20, 3)), "color"),
        (np.zeros((1, 32769), "u1"), "32768"),
        (np.zeros((0, 20, 20)), "no slices"),
        (np.zeros((20, 20), complex), "expected an integer or floating-point type"),
        (np.array([[None, 1]]), "expected an integer or floating-point type"),
    ],
)
def test_array_without_slices_is_rejected(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    assert_rejected(tmp_path / "a.npy", cause)


def test_invalid_paths_and_files_are_rejected(tmp_path):
    assert_rejected(tmp_path / "missing", "does not exist")
    with zipfile.ZipFile(tmp_path / "scans.zip", "w") as archive:
        archive.writestr("a.png", "")
    assert_rejected(tmp_path, f"unpack {tmp_path}/scans.zip")

    (tmp_path / "a.png").touch()
    assert_rejected(tmp_path, "a.png: expected a PNG file based on its name")
    Image.fromarray(np.moveaxis(STACK[:3], 0, 2).astype("u1")).save(tmp_path / "a.png")
    assert_rejected(tmp_path / "a.png", "color")
    content = (tmp_path / "a.png").read_bytes()
    (tmp_path / "a.png").write_bytes(content[:16] + struct.pack(">I", 10**6) + content[20:])
    assert_rejected(tmp_path / "a.png", "32768")

    save_hdf5(tmp_path / "a.h5", STACK, "low")
    save_hdf5(tmp_path / "a.h5", STACK, "full")
    assert_rejected(tmp_path / "a.h5", "`full`, `low`")
    assert_rejected(f"{tmp_path}/a.h5:noisy", "no dataset `noisy`")
    save_hdf5(tmp_path / "b.h5", STACK, compression=32015, allow_unknown_filter=True)
    assert_rejected(tmp_path / "b.h5", "HDF5_PLUGIN_PATH")
