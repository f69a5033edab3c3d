"""DICOM input and output of `apply`, validated with pydicom and dciodvfy."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from ct_files import MU_MAX, decode_hu, generate_random_hu, write_ct_dicom, write_filter_model
from pydicom.uid import ImplicitVRLittleEndian, MediaStorageDirectoryStorage, RLELossless

OFFSET_HU = 100


@pytest.fixture
def identity_model(tmp_path):
    return write_filter_model(tmp_path / "identity")


@pytest.fixture
def offset_model(tmp_path):
    """A model that adds OFFSET_HU, to verify which pixels are processed, and in which unit."""
    return write_filter_model(tmp_path / "offset", bias=OFFSET_HU * 0.01998 / MU_MAX)


def apply_offset(hu):
    """Returns the expected output of `offset_model`, which preserves metal and padding.

    Padding is any value up to -1999 HU, and runs of the corner value at either end of a column.
    """
    is_corner_value = (hu == hu[..., :1, :1]) & (hu < -1001)
    is_top_padding = np.logical_and.accumulate(is_corner_value, axis=-2)
    is_bottom_padding = np.flip(
        np.logical_and.accumulate(np.flip(is_corner_value, -2), axis=-2), -2
    )
    is_preserved = is_top_padding | is_bottom_padding | (hu <= -1999) | (hu > 3071)
    return np.where(is_preserved, hu, hu + OFFSET_HU)


def copy_to_separate_directories(paths, parent_directory):
    for path in paths:
        (parent_directory / path.stem).mkdir(parents=True)
        shutil.copyfile(path, parent_directory / path.stem / "slice")


def read_hu(path):
    return decode_hu(pydicom.dcmread(path))


def test_all_transfer_syntaxes_decode_to_equal_hu(program, test_data, offset_model, tmp_path):
    directory = test_data / "formats" / "dicom"
    copy_to_separate_directories(directory.glob("CTImage_*"), tmp_path / "in")
    program("apply", *offset_model, "in", "out")
    expected = apply_offset(read_hu(directory / "CTImage_LittleEndianExplicit.dcm"))
    output_paths = list(tmp_path.glob("out/*/slice"))
    assert len(output_paths) == 9
    for path in output_paths:
        assert np.array_equal(read_hu(path), expected), path


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
def test_output_has_no_new_dciodvfy_errors(program, test_data, identity_model, tmp_path):
    def list_errors(path):
        report = subprocess.run(["dciodvfy", path], capture_output=True, check=False).stderr
        return {line for line in report.splitlines() if line.startswith(b"Error")}

    copy_to_separate_directories((test_data / "formats" / "dicom").glob("*CT*"), tmp_path / "in")
    program("apply", *identity_model, "in", "out")
    for source in (tmp_path / "in").iterdir():
        # dciodvfy cannot read a deflated file; the uncompressed file has the same attributes.
        uncompressed_directory = source.with_name(
            source.name.replace("DeflatedExplicitVR", "") + "Explicit"
        )
        input_errors = list_errors(
            (uncompressed_directory if "Deflated" in source.name else source) / "slice"
        )
        assert list_errors(tmp_path / "out" / source.name / "slice") <= input_errors, source


def test_enhanced_image_preserves_functional_groups(program, test_data, offset_model, tmp_path):
    path = test_data / "formats" / "dicom" / "eCT_Supplemental.dcm"
    program("apply", *offset_model, path, "out.dcm")
    source, output = pydicom.dcmread(path), pydicom.dcmread(tmp_path / "out.dcm")
    assert np.array_equal(output.pixel_array - 1024.0, apply_offset(source.pixel_array - 1024.0))
    assert output.PerFrameFunctionalGroupsSequence == source.PerFrameFunctionalGroupsSequence


def test_compressed_multi_frame_image_is_decoded(program, offset_model, tmp_path):
    hu = np.stack([generate_random_hu(seed=seed) for seed in range(3)])
    dicom = write_ct_dicom(tmp_path / "in.dcm", hu, NumberOfFrames=3)
    dicom.compress(RLELossless)
    dicom.save_as(tmp_path / "in.dcm", enforce_file_format=True)
    program("apply", *offset_model, "in.dcm", "out.dcm")
    assert np.array_equal(read_hu(tmp_path / "out.dcm"), hu + OFFSET_HU)


def test_rescale_attributes_are_applied(program, offset_model, tmp_path):
    hu = generate_random_hu()
    encodings = {
        "unsigned": {"dtype": "u2", "intercept": -1024},
        "signed": {"syntax": ImplicitVRLittleEndian},
        "fractional slope": {"slope": 0.5, "intercept": -100},
        "12 bits": {"BitsStored": 12, "HighBit": 11},
    }
    for name, attributes in encodings.items():
        write_ct_dicom(tmp_path / "in" / name / "a.dcm", hu, **attributes)
    write_ct_dicom(tmp_path / "in" / "no rescale" / "a.dcm", hu, slope=None, intercept=None)
    assert "no Rescale Slope" in program("apply", *offset_model, "in", "out").stderr
    for name in encodings:
        assert np.array_equal(read_hu(tmp_path / "out" / name / "a.dcm"), hu + OFFSET_HU), name
    unscaled_output = pydicom.dcmread(tmp_path / "out" / "no rescale" / "a.dcm")
    assert np.array_equal(unscaled_output.pixel_array, hu + OFFSET_HU)


def test_identity_model_changes_only_uids_and_image_type(program, identity_model, tmp_path):
    for index in range(3):
        hu = generate_random_hu(seed=index)
        write_ct_dicom(tmp_path / "in" / f"IM{index}", hu, z=-index, PatientName="A^B")
    program("apply", *identity_model, "in", "out")
    pairs = [
        [pydicom.dcmread(tmp_path / directory / f"IM{index}") for directory in ("in", "out")]
        for index in range(3)
    ]
    for source, output in pairs:
        changed_keywords = {element.keyword for element in source if output[element.tag] != element}
        assert changed_keywords == {"SOPInstanceUID", "SeriesInstanceUID", "ImageType"}
        assert output.ImageType == ["DERIVED", "SECONDARY", "AXIAL"]
        assert output.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert output.file_meta.MediaStorageSOPInstanceUID == output.SOPInstanceUID
        assert output.SOPInstanceUID.is_valid
    assert len({output.SeriesInstanceUID for _, output in pairs}) == 1
    assert len({output.SOPInstanceUID for _, output in pairs}) == 3


def test_network_input_is_transposed(program, tmp_path):
    shift_right_model = write_filter_model(tmp_path / "model", ((0, 0, 0), (1, 0, 0), (0, 0, 0)))
    hu = generate_random_hu()
    write_ct_dicom(tmp_path / "in.dcm", hu)
    program("apply", *shift_right_model, "in.dcm", "out.dcm")
    assert np.array_equal(read_hu(tmp_path / "out.dcm")[1:], hu[:-1])


def test_only_padding_and_metal_are_preserved(program, offset_model, tmp_path):
    hu = generate_random_hu()
    hu[0, :4] = -3024, -1024, 9000, 2000
    hu[1, 0] = 1900  # 1900 + OFFSET_HU equals PixelPaddingValue
    dicom = write_ct_dicom(tmp_path / "in.dcm", hu)
    dicom.add_new("PixelPaddingValue", "SS", 2000)
    dicom.save_as(tmp_path / "in.dcm", enforce_file_format=True)
    program("apply", *offset_model, "in.dcm", "out.dcm")
    output_hu = read_hu(tmp_path / "out.dcm")
    assert list(output_hu[0, :4]) == [-3024, -924, 9000, 2000]
    assert output_hu[1, 0] != 2000
    assert np.array_equal(output_hu[2:], hu[2:] + OFFSET_HU)


def test_interrupted_series_resumes_with_same_uid(program, identity_model, offset_model, tmp_path):
    for index in range(3):
        write_ct_dicom(tmp_path / "in" / f"{index}.dcm", generate_random_hu(seed=index), z=index)
    program("apply", *identity_model, "in", "out")
    first_path, _, last_path = paths = sorted((tmp_path / "out").iterdir())
    expected_inode, expected_content = first_path.stat().st_ino, last_path.read_bytes()
    last_path.rename(last_path.with_name(".2.dcm.0123.partial"))
    program("apply", *identity_model, "in", "out")
    assert sorted((tmp_path / "out").iterdir()) == paths
    assert first_path.stat().st_ino == expected_inode
    assert last_path.read_bytes() == expected_content
    assert "another directory" in program("apply", *offset_model, "in", "out", status=2).stderr


def test_files_without_ct_slices_are_skipped(program, identity_model, tmp_path):
    directory = tmp_path / "séries de Zoë"
    hu = generate_random_hu()
    write_ct_dicom(directory / "A.DCM", hu)
    write_ct_dicom(directory / "b", hu, z=1)
    write_ct_dicom(directory / "scout", hu, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    omitted_attributes = dict.fromkeys(("Rows", "Columns", "PixelData", "Modality"))
    write_ct_dicom(
        directory / "DICOMDIR", hu, SOPClassUID=MediaStorageDirectoryStorage, **omitted_attributes
    )
    (directory / "README").write_text("A series")
    (directory / ".DS_Store").write_bytes(bytes(200))
    program("apply", *identity_model, directory, "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["A.DCM", "b"]


@pytest.mark.parametrize(
    ("attributes", "expected_message"),
    [
        ({"Modality": "MR"}, "Modality is `MR`, expected `CT`"),
        ({"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB"}, "color"),
        ({"SeriesInstanceUID": "2.25.7"}, "two series"),
        ({"dtype": "u2", "slope": None, "intercept": None}, "Rescale Slope"),
        ({"Rows": 41}, "truncated"),
        ({"Rows": 20}, "20 x 56"),
        ({"Rows": 40000}, "limit"),
    ],
)
def test_error_names_invalid_file(program, identity_model, tmp_path, attributes, expected_message):
    write_ct_dicom(tmp_path / "in" / "first.dcm", generate_random_hu())
    write_ct_dicom(tmp_path / "in" / "invalid.dcm", generate_random_hu(), **attributes)
    message = program("apply", *identity_model, "in", "out", status=2).stderr
    assert "invalid.dcm" in message
    assert expected_message in message
    assert not (tmp_path / "out").exists()
