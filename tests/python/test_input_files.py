"""Every input file is read, skipped with a log message, or rejected."""

import ctypes
import gzip
import os
import shutil
import tarfile

import numpy as np
import pydicom
import pytest
from ct_files import generate_random_hu, write_ct_dicom, write_filter_model
from PIL import Image
from pydicom import uid
from slice_tool import get_error, read_values, requires_copy_slices

pytestmark = requires_copy_slices

IMAGE_SIZE = 8
NO_PIXEL_ATTRIBUTES = dict.fromkeys(("Rows", "Columns", "PixelData", "Modality"))


def write_slice(path, value, **attributes):
    """Write a constant DICOM slice at z = `value`, unless `z` is given."""
    return write_ct_dicom(
        path, np.full((IMAGE_SIZE, IMAGE_SIZE), value), **{"z": value} | attributes
    )


def write_image(path, value, image_format=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (IMAGE_SIZE, IMAGE_SIZE), value).save(path, image_format)


def write_series(directory, name_format="{:03}.IMA"):
    for index in range(3):
        write_slice(directory / name_format.format(index), index)


def read_slice_values(path, **options):
    """Return the value of each constant slice, and the log."""
    values, log = read_values(path, **options)
    return values[:: IMAGE_SIZE * IMAGE_SIZE].tolist(), log


def drop_permission_override():
    """Drop the capabilities that let a root child process bypass file permissions."""
    pr_capbset_drop, cap_dac_override, cap_dac_read_search = 24, 1, 2
    for capability in (cap_dac_override, cap_dac_read_search):
        result = ctypes.CDLL(None).prctl(pr_capbset_drop, capability, 0, 0, 0)
        assert result == 0 or os.geteuid() != 0


@pytest.mark.parametrize(("name", "mode"), [("p2", 0), ("p2", 0o444), ("p2/001.IMA", 0), (".", 0)])
def test_unreadable_entry_is_an_error(tmp_path, name, mode):
    write_series(tmp_path / "in" / "p1")
    write_series(tmp_path / "in" / "p2")
    path = tmp_path / "in" / name
    path.chmod(mode)
    message = get_error(tmp_path / "in", preexec_fn=drop_permission_override)
    path.chmod(0o700)
    assert str(path) in message
    assert "Permission denied" in message


@pytest.mark.parametrize("name", ["p1/003.IMA", "p2"])
def test_broken_link_is_an_error(tmp_path, name):
    write_series(tmp_path / "p1")
    (tmp_path / name).symlink_to(tmp_path / "unmounted")
    assert f"{tmp_path / name} is a broken link" in get_error(tmp_path)


@pytest.mark.parametrize(
    ("name_format", "corrupt_name", "content", "cause"),
    [
        ("{:03}.IMA", "p1/003.IMA", b"", "empty"),
        ("IM{}", "p1/IM3", bytes(5000), "zero-filled"),
        ("IM{}", "p1/IM3", b"<html>Not found</html>", "text"),
        ("IM{}", "p2/I10", b"", "empty"),
        ("1.2.840.{}", "p1/1.2.841.7.1", b"\1\2\3", "not recognized"),
        ("{}a.ct", "p1/last.ct", bytes(9), "zero-filled"),
    ],
)
def test_corrupt_file_in_series_is_an_error(tmp_path, name_format, corrupt_name, content, cause):
    write_series(tmp_path / "p1", name_format)
    (tmp_path / "p2").mkdir()
    (tmp_path / corrupt_name).write_bytes(content)
    message = get_error(tmp_path)
    assert f"{corrupt_name}: expected a DICOM file" in message
    assert cause in message


@pytest.mark.parametrize(
    ("extension", "image_format"),
    [(".jpg", "JPEG"), ("", "JPEG"), (".png", "JPEG"), (".bmp", "BMP"), (".nrrd.gz", "NRRD")],
)
def test_unsupported_images_are_counted_and_listed(tmp_path, extension, image_format):
    write_image(tmp_path / "s0.png", 0)
    for index in (1, 2):
        path = tmp_path / f"s{index}{extension}"
        if image_format == "NRRD":
            path.write_bytes(gzip.compress(b"NRRD0004"))
        else:
            write_image(path, index, image_format)
    message = get_error(tmp_path)
    assert f"2 files in an unsupported format, {image_format}" in message
    assert f"s1{extension}, {tmp_path}/s2{extension}" in message
    assert read_slice_values(tmp_path / "s0*")[0] == [0]


def test_non_images_are_skipped_and_counted(tmp_path):
    write_series(tmp_path, "IM{}")
    contents = dict.fromkeys(("README", "ids.csv", "069.xml", "a.json", "SHA1SUMS"), b"text")
    contents |= {"Thumbs.db": b"\xd0\xcf\x11", "a.xlsx": b"PK\3\4", "viewer": b"\x7fELF\2"}
    contents |= {"job1.log": b"", "_SUCCESS": b"", ".DS_Store": bytes(9), "private.txt": b""}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "private.txt").chmod(0)
    (tmp_path / "lost+found").mkdir(0)
    (tmp_path / "notes.txt").symlink_to("absent")
    values, log = read_slice_values(tmp_path, preexec_fn=drop_permission_override)
    assert values == [0, 1, 2]
    assert "Skipping 12 files (non-image)" in log
    assert "Skipping 2 files (hidden" in log


def test_viewer_on_dicom_media_is_skipped(tmp_path):
    write_series(tmp_path / "DICOM", "IM{}")
    write_slice(
        tmp_path / "DICOMDIR",
        0,
        SOPClassUID=uid.MediaStorageDirectoryStorage,
        **NO_PIXEL_ATTRIBUTES,
    )
    for name in ("IHE_PDI/1.jpg", "viewer/logo.png", "splash.bmp"):
        write_image(tmp_path / name, 9)
    shutil.make_archive(tmp_path / "mac", "zip", tmp_path / "viewer")
    (tmp_path / "viewer" / "viewer64.exe").write_bytes(b"MZ\x90\0")
    values, log = read_slice_values(tmp_path)
    assert values == [0, 1, 2]
    assert "Skipping 4 files (viewer" in log


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar"])
def test_archive_of_images_must_be_unpacked(tmp_path, archive_format):
    directory = tmp_path / "in"
    write_series(directory / "p1", "IM{}")
    write_series(tmp_path / "p2", "IM{}")
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "convert.py").touch()
    shutil.make_archive(directory / "code", archive_format, tmp_path, "code")
    archive_path = shutil.make_archive(directory / "more", archive_format, tmp_path, "p2")
    assert f"unpack {archive_path}" in get_error(directory)
    shutil.move(tmp_path / "p2", directory / "p2")
    values, log = read_slice_values(directory)
    assert len(values) == 6
    assert "Skipping 2 files (archive" in log


def test_compressed_slice_is_an_error(tmp_path):
    write_series(tmp_path)
    (tmp_path / "003.IMA.gz").write_bytes(gzip.compress(b"slice"))
    assert "003.IMA.gz first" in get_error(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*_input.png", [1, 3]),
        ("L?_[a-s]*", [1]),
        ("p*/low", [4, 6]),
        ("**/*_input.png", [1, 3, 4]),
        ("p1/**", [5, 4]),
    ],
)
def test_pattern_selects_files(tmp_path, pattern, expected):
    directory = tmp_path / "[2020] scans"
    names = ("L9_input", "L9_target", "L10_input", "p1/low/a_input", "p1/full/a", "p2/low/b/c")
    for value, name in enumerate(names, 1):
        write_image(directory / f"{name}.png", value)
    assert read_slice_values(directory / pattern)[0] == expected
    assert "no file matches" in get_error(directory / f"x{pattern}")


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]
)
def test_dicom_without_preamble_is_read(tmp_path, syntax):
    write_series(tmp_path)
    path = tmp_path / "001.IMA"
    dicom = pydicom.dcmread(path)
    if syntax.is_compressed:
        dicom.compress(syntax)
    dicom.file_meta.TransferSyntaxUID = syntax
    dicom.save_as(path, enforce_file_format=True)
    path.write_bytes(path.read_bytes()[132:])
    assert read_slice_values(tmp_path)[0] == [0, 1, 2]


SECONDARY_CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}


@pytest.mark.parametrize(
    "attributes",
    [
        SECONDARY_CAPTURE,
        SECONDARY_CAPTURE
        | {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "Modality": "OT"},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
        {"SOPClassUID": uid.RawDataStorage, "dtype": "u2", "slope": 0.0002, "intercept": -0.2},
        {"SOPClassUID": uid.XRayRadiationDoseSRStorage} | NO_PIXEL_ATTRIBUTES,
    ],
    ids=["capture", "color capture", "dose screen", "projections", "report"],
)
def test_dicom_without_ct_slices_is_skipped_and_counted(tmp_path, attributes):
    write_series(tmp_path)
    write_slice(tmp_path / "sibling.dcm", 7, SeriesInstanceUID="2.25.7", **attributes)
    write_slice(tmp_path / "other" / "1.dcm", 7, **attributes)
    values, log = read_slice_values(tmp_path)
    assert values == [0, 1, 2]
    assert "Skipping 2 files (DICOM" in log


def test_ct_volume_stored_as_secondary_capture_is_read(tmp_path):
    write_series(tmp_path / "a")
    for value in (4, 5, 6):
        write_slice(tmp_path / "b" / f"{value}.dcm", value, **SECONDARY_CAPTURE)
    assert read_slice_values(tmp_path)[0] == [0, 1, 2, 4, 5, 6]
    assert read_slice_values(tmp_path / "b" / "4.dcm")[0] == [4]


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"dtype": "u2", "BitsStored": 12, "HighBit": 11}, "can represent air"),
        ({"dtype": "u2", "intercept": -200}, "minimum of -200 HU"),
        ({"RescaleType": "MGML"}, "Rescale Type is `MGML`"),
    ],
)
def test_dicom_without_hounsfield_units_is_an_error(tmp_path, attributes, cause):
    write_slice(tmp_path / "a.dcm", 40, **attributes)
    assert cause in get_error(tmp_path)


@pytest.mark.parametrize(
    ("first_attributes", "second_attributes"),
    [
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}),
        ({"AcquisitionNumber": 1, "InstanceNumber": 9}, {"AcquisitionNumber": 2}),
        ({"InstanceNumber": 1, "TriggerTime": 9}, {"InstanceNumber": 2, "TriggerTime": 0}),
        ({"AcquisitionTime": "095959.5"}, {"AcquisitionTime": "100000"}),
    ],
)
def test_repeated_positions_are_ordered_by_acquisition(
    tmp_path, first_attributes, second_attributes
):
    for z in (0, 1):
        write_slice(tmp_path / f"{1 - z}b.dcm", 2 * z, z=z, **first_attributes)
        write_slice(tmp_path / f"{1 - z}a.dcm", 2 * z + 1, z=z, **second_attributes)
    assert read_slice_values(tmp_path)[0] == [0, 1, 2, 3]


def test_apply_writes_only_the_slices_of_a_study(program, tmp_path):
    for index in range(2):
        write_ct_dicom(tmp_path / "study" / f"{index}.dcm", generate_random_hu(seed=index), z=index)
    write_ct_dicom(
        tmp_path / "study" / "dose.dcm",
        generate_random_hu(),
        SeriesInstanceUID="2.25.7",
        **SECONDARY_CAPTURE,
    )
    write_ct_dicom(
        tmp_path / "study" / "raw" / "1.dcm", generate_random_hu(), SOPClassUID=uid.RawDataStorage
    )
    log = program("apply", *write_filter_model(tmp_path / "identity"), "study", "out").stderr
    assert sorted(path.name for path in tmp_path.glob("out/**/*.dcm")) == ["0.dcm", "1.dcm"]
    assert log.count("Skipping 1 file (DICOM") == 2


@pytest.mark.parametrize(
    ("archive_name", "slice_count"),
    [("scans/philips", 20), ("scans/siemens", 20), ("lidc/validation", 24)],
)
def test_real_scans_are_read_completely(test_data, tmp_path, archive_name, slice_count):
    with tarfile.open(shutil.copy(test_data / f"{archive_name}.tar.xz", tmp_path)) as archive:
        archive.extractall(tmp_path, filter="data")
    assert read_values(tmp_path)[0].size == slice_count * 512 * 512
