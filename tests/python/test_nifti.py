"""NIfTI input and output, compared with nibabel and with the same scan in DICOM."""

import gzip
import itertools
import json
import struct

import nibabel
import numpy as np
import pytest
from ct_files import (
    generate_body_phantom,
    read_hdf5_slices,
    read_series,
    write_filter_model,
    write_series,
)
from format_checks import assert_reads, assert_rejected
from runs import CONFIG
from slice_tool import read_values, requires_copy_slices

# The geometry of ct_files.write_series, for voxel indices (column, row, slice).
AXIAL_AFFINE = np.array([[-0.75, 0, 0, 10], [0, -0.5, 0, 20], [0, 0, 1, 0], [0, 0, 0, 1]])
HU_SETTINGS = {"data.values": "hu"}


def generate_volume(shape=(9, 8, 3), dtype="i2"):
    return (np.random.default_rng(0).integers(0, 400, shape) / 4).astype(dtype)


def create_axial_image(dicom_volume):
    """Convert [slice, row, column] to an image with the geometry of ct_files.write_series."""
    return nibabel.Nifti1Image(dicom_volume.astype("i2").T, AXIAL_AFFINE)


def read_uncompressed(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@requires_copy_slices
def test_reads_and_copies_every_type_version_and_byte_order(tmp_path):
    dtypes = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
    image_classes = (nibabel.Nifti1Image, nibabel.Nifti2Image)
    expected = {}
    for index, (dtype, image_class, byte_order) in enumerate(
        itertools.product(dtypes, image_classes, "<>")
    ):
        header = image_class.header_class(endianness=byte_order)
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"extension"))
        volume = generate_volume(dtype=dtype)
        image = image_class(volume, AXIAL_AFFINE @ np.diag([-1, 1, -1, 1]), header, dtype=dtype)
        image.header.set_slope_inter(0.5, -1024)
        path = tmp_path / f"{index}.nii"
        nibabel.save(image, path)
        expected[path] = np.moveaxis(nibabel.load(path).get_fdata()[::-1, :, ::-1], 2, 0)
    assert_reads(expected, copy=True)
    for path in expected:
        assert path.with_stem(f"{path.stem} copy").read_bytes() == path.read_bytes()


@requires_copy_slices
@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_all_storage_orders_match_dicom(tmp_path, image_class):
    volume = generate_volume((3, 8, 9))
    write_series(tmp_path / "dicom", volume)
    dicom_slices = read_values(tmp_path / "dicom")[0].reshape(3, 9, 8)
    expected = {}
    for axes in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            image = image_class(volume.T, AXIAL_AFFINE).as_reoriented(np.c_[axes, signs])
            if signs[0] == signs[1]:
                image.set_qform(image.affine, "scanner")
                image.set_sform(None, "unknown")
            path = tmp_path / f"{len(expected)}.nii"
            nibabel.save(image, path)
            expected[path] = dicom_slices
    assert_reads(expected)
    # The writer is the inverse of the reader.
    doubled = {path: 2 * slices[:, ::-1, ::-1] for path, slices in expected.items()}
    assert_reads(doubled, gain=2)
    assert_reads({path.with_stem(f"{path.stem} copy"): doubled[path] for path in doubled})


@requires_copy_slices
@pytest.mark.parametrize("orientation", [(1, 0, 0, 0, 0, -1), (0, 1, 0, 0, 0, -1)])
def test_coronal_and_sagittal_scans_match_dicom(tmp_path, orientation):
    volume = generate_volume((3, 8, 9))
    normal = np.cross(orientation[:3], orientation[3:])
    for index in range(3):
        attributes = {
            "ImageOrientationPatient": list(orientation),
            "ImagePositionPatient": (3 * index * normal).tolist(),
        }
        write_series(tmp_path / "dicom", volume[index : index + 1], **attributes)
        (tmp_path / "dicom" / "000.dcm").rename(tmp_path / "dicom" / f"slice{index}.dcm")
    affine = np.eye(4)
    affine[:3, :3] = np.diag([-1, -1, 1]) @ np.c_[orientation[:3], orientation[3:], 3 * normal]
    nibabel.as_closest_canonical(nibabel.Nifti1Image(volume.T, affine)).to_filename(
        tmp_path / "scan.nii"
    )
    assert_reads({tmp_path / "scan.nii": read_values(tmp_path / "dicom")[0]})


@requires_copy_slices
def test_selects_slice_axis(tmp_path):
    array = generate_volume((3, 8, 8))
    series = generate_volume((9, 8, 3, 2))
    arrays = {"stack": array, "image": array[0], "series": series}
    for name, voxels in arrays.items():
        nibabel.Nifti1Image(voxels, None).to_filename(tmp_path / f"{name}.nii")
    annotated_image = nibabel.Nifti1Image(array, None)
    annotated_image.header.set_dim_info(slice=1)
    annotated_image.to_filename(tmp_path / "annotated.nii")
    expected = {
        "stack.nii": array,
        "stack.nii:HWN": np.moveaxis(array, 2, 0),
        "annotated.nii": np.moveaxis(array, 1, 0),
        "image.nii": array[0],
        "series.nii": series.transpose(3, 2, 0, 1),
        "series.nii:NHW": np.moveaxis(series, 3, 0),
    }
    assert_reads({tmp_path / name: slices for name, slices in expected.items()})


@requires_copy_slices
def test_reads_gzip_members_in_descending_order_across_index_entries(tmp_path):
    volume = generate_volume((200, 150, 40), "f4")  # 4.6 MiB
    content = nibabel.Nifti1Image(volume, AXIAL_AFFINE @ np.diag([1, 1, -1, 1])).to_bytes()
    blocks = [content[offset : offset + 65536] for offset in range(0, len(content), 65536)]
    path = tmp_path / "blocks.nii.gz"
    path.write_bytes(b"".join(gzip.compress(block, 0) for block in [*blocks, b""]))
    values, _ = read_values(path, tmp_path / "copy.nii.gz")
    np.testing.assert_array_equal(values, np.moveaxis(volume, 2, 0)[::-1].ravel())
    assert read_uncompressed(tmp_path / "copy.nii.gz") == content
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blocks.nii.gz", "copy.nii.gz"]


@requires_copy_slices
def test_rejects_corrupt_and_unsupported_files(tmp_path):
    content = nibabel.Nifti1Image(generate_volume((40, 40, 3)), AXIAL_AFFINE).to_bytes()
    compressed = gzip.compress(content)

    def replace_field(offset, field_format, *values):
        field = struct.pack(field_format, *values)
        return content[:offset] + field + content[offset + len(field) :]

    cases = [
        (".nii", content[:-1], f"voxels end at byte {len(content)}"),
        (".nii", content[:200], "expected a NIfTI file"),
        (".nii", replace_field(0, "<i", 7), "`sizeof_hdr` is 7"),
        (".nii", replace_field(40, "<h", 9), "`dim[0]` is 9"),
        (".nii", replace_field(44, "<h", -1), "`dim[2]` is -1"),
        (".nii", replace_field(40, "<8h", 7, *[32767] * 7), "2^63"),
        (".nii", replace_field(70, "<h", 32), "COMPLEX64"),
        (".nii", replace_field(108, "<f", np.nan), "`vox_offset` is nan"),
        (".nii", replace_field(112, "<2f", 1, np.inf), "`scl_inter` is inf"),
        (".nii", replace_field(280, "<f", np.nan), "the affine contains nan"),
        (".nii.gz", compressed[:30], "expected a NIfTI file"),
        (".nii.gz", compressed[:-100], "truncated or corrupt"),
        (".nii.gz", compressed[:-8] + bytes(4) + compressed[-4:], "incorrect data check"),
        (".nii.gz", gzip.compress(content[:-1]), f"expected at least {len(content)}"),
        (".nii.gz", gzip.compress(replace_field(42, "<3h", *[30000] * 3)), "compressed file size"),
    ]
    for index, (extension, file_content, cause) in enumerate(cases):
        path = tmp_path / f"{index}{extension}"
        path.write_bytes(file_content)
        assert_rejected(path, cause)


def test_identity_model_preserves_files(program, tmp_path):
    hu = generate_body_phantom()[1].T
    (tmp_path / "in").mkdir()
    images = {
        "scaled.nii.gz": nibabel.Nifti1Image(hu + 0.3, AXIAL_AFFINE, dtype="u2"),
        "double.nii": nibabel.Nifti2Image(hu.astype("f8") + 1e-9, AXIAL_AFFINE),
        "series.nii.gz": nibabel.Nifti1Image(np.stack([hu, hu + 1], 3), AXIAL_AFFINE),
    }
    for name, image in images.items():
        nibabel.save(image, tmp_path / "in" / name)
    model = write_filter_model(tmp_path / "model")
    program("apply", *model, "in", "out", settings=HU_SETTINGS)
    for name in images:
        assert read_uncompressed(tmp_path / "out" / name) == read_uncompressed(
            tmp_path / "in" / name
        )
    program("apply", *model, "in/double.nii", "double.nii.gz", settings=HU_SETTINGS)
    assert np.array_equal(
        nibabel.load(tmp_path / "double.nii.gz").get_fdata(), images["double.nii"].get_fdata()
    )


def test_identity_model_preserves_real_scan(program, test_data, tmp_path):
    path = test_data / "scans" / "example_ct_sm.nii.gz"
    program(
        "apply", *write_filter_model(tmp_path / "model"), path, "out.nii.gz", settings=HU_SETTINGS
    )
    source, output = nibabel.load(path), nibabel.load(tmp_path / "out.nii.gz")
    assert output.header == source.header
    assert np.array_equal(output.get_fdata(), source.get_fdata())


def test_asymmetric_model_gives_same_result_as_for_dicom(program, tmp_path):
    noisy = generate_body_phantom()[1]
    write_series(tmp_path / "dicom", noisy)
    nibabel.as_closest_canonical(create_axial_image(noisy)).to_filename(tmp_path / "scan.nii.gz")
    model = write_filter_model(tmp_path / "model", [[0.3, 0.2, 0], [0, 0.5, 0], [0, 0, 0]])
    program("apply", *model, "dicom", "out")
    program("apply", *model, "scan.nii.gz", "out.nii", settings=HU_SETTINGS)
    output = nibabel.load(tmp_path / "out.nii").get_fdata()[::-1, ::-1].T
    assert np.array_equal(output, read_series(tmp_path / "out"))
    assert not np.array_equal(output, noisy)
    settings = HU_SETTINGS | {"data.inputs": "scan.nii.gz", "data.targets": "out"}
    assert json.loads(program("eval", *model, "--json", settings=settings).stdout)["rmse_hu"] < 1e-3


def test_training_splits_by_file_and_checks_positions(program, tmp_path):
    for directory_name in ("clean", "noisy"):
        (tmp_path / directory_name).mkdir()
    for seed, name in enumerate(("anna", "bert", "carl")):
        clean, noisy = generate_body_phantom(seed=seed)
        create_axial_image(clean).to_filename(tmp_path / "clean" / f"{name}.nii")
        create_axial_image(noisy).to_filename(tmp_path / "noisy" / f"{name}.nii.gz")
    (tmp_path / "pairs.yaml").write_text(f"{CONFIG}data.inputs: noisy\ndata.targets: clean\n")
    settings = HU_SETTINGS | {"output": "run", "train.epochs": 1}
    program("--config", "pairs.yaml", settings=settings)
    summary = json.loads(program("eval", "--checkpoint", "run", "--json").stdout)
    assert [patient["slices"] for patient in summary["patients"]] == [4]

    nibabel.Nifti1Image(clean.T, np.eye(4)).to_filename(tmp_path / "clean" / "carl.nii")
    result = program("--config", "pairs.yaml", settings=settings | {"output": "run2"}, status=2)
    assert "paired by position" in result.stderr


def test_simulate_matches_dicom(program, tmp_path):
    clean = generate_body_phantom(slice_count=1, image_size=362)[0]
    write_series(tmp_path / "dicom", clean)
    nibabel.as_closest_canonical(create_axial_image(clean)).to_filename(tmp_path / "scan.nii.gz")
    for name in ("dicom", "scan.nii.gz"):
        program("simulate", name, f"from-{name}", settings=HU_SETTINGS)
    first, second = (
        read_hdf5_slices(path) for path in tmp_path.glob("from-*/ground_truth_train_000.hdf5")
    )
    assert np.array_equal(first, second)
