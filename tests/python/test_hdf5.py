"""Reading and copying HDF5 files that are incomplete or span several datasets or files."""

import h5py
import numpy as np
import pytest
from ct_files import write_filter_model
from slice_tool import get_error, read_values, requires_copy_slices

pytestmark = requires_copy_slices

VOLUME = np.random.default_rng(0).random((12, 20, 24), "f4")
MATLAB_HEADER = b"MATLAB 7.3 MAT-file, Platform: GLNXA64".ljust(124) + b"\0\2IM"


def write_datasets(path, datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def assert_values(path, expected, copy_path="-"):
    values, log = read_values(path, copy_path)
    np.testing.assert_array_equal(values, np.concatenate([array.ravel() for array in expected]))
    return log


def write_virtual_dataset(directory, source_count=3, source_selection=...):
    """Write a virtual dataset that interleaves the slices of part0.h5 to part2.h5."""
    layout = h5py.VirtualLayout(VOLUME.shape, "f4")
    for index in range(source_count):
        write_datasets(directory / f"part{index}.h5", {"x": VOLUME[index::3]})
        source = h5py.VirtualSource(f"part{index}.h5", "x", VOLUME[::3].shape)
        layout[index::3] = source if source_selection is ... else source[source_selection]
    with h5py.File(directory / "virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    return directory / "virtual.h5"


@pytest.mark.parametrize("source_selection", [..., slice(0, 4)])
def test_virtual_dataset_requires_complete_sources(tmp_path, source_selection):
    path = write_virtual_dataset(tmp_path, source_selection=source_selection)
    assert_values(path, VOLUME)
    source_path = tmp_path / "part1.h5"
    for datasets in {"renamed": VOLUME[1::3]}, {"x": VOLUME[:3]}:
        write_datasets(source_path, datasets)
        assert "part1.h5:x" in get_error(path)
    with h5py.File(source_path, "w") as file:
        file.create_dataset("x", VOLUME[::3].shape, "f4", chunks=(1, 20, 24))[:3] = 1
    assert "no stored data for slice 3" in get_error(path)
    source_path.unlink()
    assert "part1.h5 does not exist" in get_error(path)
    assert "no source is mapped to slice 2" in get_error(write_virtual_dataset(tmp_path, 2))


def test_external_storage_must_be_complete(tmp_path):
    raw_path = tmp_path / "pixels.bin"
    raw_path.write_bytes(bytes(8) + VOLUME.tobytes())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(
            "data", VOLUME.shape, "f4", external=[(raw_path, 8, h5py.h5f.UNLIMITED)]
        )
    assert_values(tmp_path / "a.h5", VOLUME)
    raw_path.write_bytes(VOLUME.tobytes())
    assert f"pixels.bin, which has {VOLUME.nbytes} bytes" in get_error(tmp_path / "a.h5")
    raw_path.unlink()
    assert "pixels.bin: No such file" in get_error(tmp_path / "a.h5")


@pytest.mark.parametrize(("link_name", "selector"), [("data", ""), ("1", ""), ("1", ":*")])
def test_broken_external_link_is_an_error(tmp_path, link_name, selector):
    path = write_datasets(
        tmp_path / "a.h5", {"0": VOLUME, link_name: h5py.ExternalLink("b.h5", "x")}
    )
    assert "b.h5:" in get_error(f"{path}{selector}")
    assert_values(f"{path}:0", VOLUME)


def test_copy_of_linked_data_is_self_contained(tmp_path):
    source_path = write_datasets(tmp_path / "b.h5", {"group/x": VOLUME})
    links = {"data": h5py.SoftLink("/scan/x"), "scan": h5py.ExternalLink("b.h5", "group")}
    modified_time = source_path.stat().st_mtime_ns
    assert_values(write_datasets(tmp_path / "a.h5", links), VOLUME, tmp_path / "a copy.h5")
    assert_values(write_virtual_dataset(tmp_path), VOLUME, tmp_path / "virtual copy.h5")
    assert source_path.stat().st_mtime_ns == modified_time
    source_path.unlink()
    (tmp_path / "part0.h5").unlink()
    for name in "a copy.h5", "virtual copy.h5":
        assert_values(tmp_path / name, VOLUME)


@pytest.mark.parametrize(
    ("options", "written_indices", "missing_index"),
    [
        ({}, [], 0),
        ({"chunks": (2, 8, 8)}, [0, 1, 2, 3], 4),
        ({"chunks": (1, 8, 8), "compression": "gzip"}, [0, *range(2, 12)], 1),
    ],
)
def test_unwritten_slice_is_an_error(tmp_path, options, written_indices, missing_index):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("data", VOLUME.shape, "f4", **options)
        for index in written_indices:
            dataset[index] = 1
    assert f"no stored data for slice {missing_index} " in get_error(tmp_path / "a.h5")


def test_sparse_slices_and_shard_padding_are_valid(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", VOLUME.shape, "f4", chunks=(1, 8, 8))[:, 9:15, 9:15] = 1
        expected = file["data"][:]
    assert_values(tmp_path / "a.h5", expected)
    with h5py.File(tmp_path / "renamed shard.h5", "w") as file:
        file.create_dataset("data", (128, 362, 362), "f4", chunks=True)[:3] = 1
    assert np.count_nonzero(read_values(tmp_path / "renamed shard.h5")[0]) == 3 * 362 * 362


@pytest.mark.parametrize(
    ("name_format", "selector"),
    [("{}", ""), ("low/image_{}", ":low"), ("p{}/low", ":*/low"), ("p{}/low", ":p[0-9]*/low")],
)
def test_dataset_per_sample_is_read_and_written(tmp_path, name_format, selector):
    samples = [*VOLUME[:9, None], VOLUME[9, 2:, 3:], VOLUME[10:]]
    datasets = {name_format.format(index): sample for index, sample in enumerate(samples)}
    if selector:
        datasets |= {name.replace("low", "full"): array + 1 for name, array in datasets.items()}
    path = write_datasets(tmp_path / "a.h5", datasets)
    log = assert_values(f"{path}{selector}", samples, tmp_path / "copy.h5")
    with h5py.File(tmp_path / "copy.h5") as file:
        for name, array in datasets.items():
            np.testing.assert_array_equal(file[name], array, strict=True)
    if selector:
        assert "Skipping 11 HDF5 datasets" in log
        suggested_selector = get_error(path).split("by adding `")[1].split("`")[0]
        assert_values(f"{path}{suggested_selector}", [sample + 1 for sample in samples])


@pytest.mark.parametrize(
    ("axes", "selector"), [((1, 2, 0), ":HWN"), ((1, 2, 0, 3), ":x:HWN"), ((0, 1, 2, 3), "")]
)
def test_copy_preserves_the_axis_order(tmp_path, axes, selector):
    array = (VOLUME if len(axes) == 3 else VOLUME[..., None]).transpose(axes)
    path = write_datasets(tmp_path / "a.h5", {"x": array})
    assert_values(f"{path}{selector}", VOLUME, tmp_path / "copy.h5")
    with h5py.File(tmp_path / "copy.h5") as file:
        np.testing.assert_array_equal(file["x"], array, strict=True)


def describe_value(file, value):
    """Return `value` as nested lists, with each reference replaced by its target's name."""
    if isinstance(value, h5py.Reference):
        return file[value].name
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [describe_value(file, element) for element in value]
    return value


def describe_file(path):
    """Return the dtype, values and attributes of each object, except the provenance."""
    with h5py.File(path) as file:
        names = ["/"]
        file.visit_links(names.append)
        description = {}
        for name in names:
            item = file[name]
            content = {key: describe_value(file, value) for key, value in item.attrs.items()}
            content.pop("denoise_train_origin", None)
            if isinstance(item, h5py.Dataset):
                content["values"] = item.dtype, describe_value(file, item[()])
            description[name] = content
        return description


def test_identity_model_preserves_all_metadata(program, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w", libver=("v108", "v110")) as file:
        images = file.create_dataset("scan/low", data=np.round(VOLUME * 64) / 64, compression="lzf")
        images.attrs.update(spacing=[3, 0.5, 0.5], unit="µ", flat=np.arange(9000.0))
        file.attrs.update(scanner=np.bytes_("A"), names=["a", "bc"], none=h5py.Empty("f4"))
        file["scan"].attrs["images"] = images.ref
        file["z"] = np.arange(12)
        file["z"].make_scale("depth")
        images.dims[0].attach_scale(file["z"])
        file["cell"] = np.array([file["z"].ref, images.ref], h5py.ref_dtype)
        file["positions"] = np.ones((12, 3))
        file.create_dataset("scan/full", data=VOLUME, compression="lzf")
        file["latest"] = h5py.SoftLink("/scan/low")
    model = write_filter_model(tmp_path / "identity")
    log = program("apply", *model, "in.h5:scan/low", "out.h5").stderr
    assert "in.h5:scan/full" in log
    assert describe_file(tmp_path / "out.h5") == describe_file(tmp_path / "in.h5")


@pytest.mark.parametrize(("dtype", "matlab_class"), [("f8", "double"), ("u1", "uint8")])
def test_matlab_file_preserves_its_header_and_class(program, tmp_path, dtype, matlab_class):
    volume = np.round(VOLUME * 64) / 64 if dtype == "f8" else np.round(VOLUME * 255)
    with h5py.File(tmp_path / "in.mat", "w", userblock_size=512) as file:
        file["low"] = volume.astype(dtype)
        file["low"].attrs["MATLAB_class"] = np.bytes_(matlab_class)
        file["dose"] = [[0.25]]
    with (tmp_path / "in.mat").open("r+b") as file:
        file.write(MATLAB_HEADER)
    program("apply", *write_filter_model(tmp_path / "identity"), "in.mat", "out.mat")
    assert (tmp_path / "out.mat").read_bytes().startswith(MATLAB_HEADER)
    assert describe_file(tmp_path / "out.mat") == describe_file(tmp_path / "in.mat")


def test_public_matlab_file_is_copied_with_its_other_variables(test_data, tmp_path):
    path = test_data / "formats" / "hdf5" / "matlab73_array.mat"
    read_values(f"{path}:a2x2", tmp_path / "copy.mat")
    assert describe_file(tmp_path / "copy.mat") == describe_file(path)
