"""`apply` and `eval` on files with unusual axis orders, sample types or tags."""

import json

import numpy as np
import pytest
import scipy.io
import tifffile
from ct_files import write_filter_model
from test_tiff import RAMP, read_tags, write_packed_tiff

VOLUME = np.random.default_rng(0).integers(0, 256, (8, 24, 24), "u1")
VOLUME_UINT16 = VOLUME.astype("u2") * 16
ORIENTATION_OPTIONS = {"extratags": [(274, "H", 1, 6, True)]}
TIFF_CASES = {
    "planes": (VOLUME_UINT16[:3], {"photometric": "minisblack", "planarconfig": "separate"}),
    "hyperstack": (
        VOLUME_UINT16.reshape(4, 2, 24, 24),
        {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "ZCYX", "spacing": 3}},
    ),
    "signed": (
        VOLUME_UINT16 + 31744,
        {"imagej": True, "metadata": {"cf": 0, "c0": -32768.0, "c1": 1.0}},
    ),
    "one_directory": (VOLUME_UINT16, {"imagej": True, "truncate": True}),
    "min_is_white_8": (VOLUME[0], {"photometric": "miniswhite"}),
    "min_is_white_16": (VOLUME_UINT16[0], {"photometric": "miniswhite"}),
    "oriented_square": (VOLUME_UINT16[0], ORIENTATION_OPTIONS),
    "oriented_rectangle": (VOLUME_UINT16[0, :17], ORIENTATION_OPTIONS),
    "palette": (VOLUME[0], {"colormap": np.array([0 * RAMP, RAMP, 0 * RAMP])}),
    "thumbnail": (VOLUME[0], {}),
}


def test_identity_model_preserves_tiff_values_shape_and_tags(program, tmp_path):
    (tmp_path / "in").mkdir()
    for name, (array, options) in TIFF_CASES.items():
        tifffile.imwrite(tmp_path / "in" / f"{name}.tif", array, **options)
    thumbnail = VOLUME[0, ::4, ::4]
    tifffile.imwrite(tmp_path / "in" / "thumbnail.tif", thumbnail, subfiletype=1, append=True)
    program("apply", *write_filter_model(tmp_path / "identity"), "in", "out")
    for name, (array, _) in TIFF_CASES.items():
        output_path = tmp_path / "out" / f"{name}.tif"
        np.testing.assert_array_equal(tifffile.imread(output_path), array, name, strict=True)
        assert read_tags(output_path) == read_tags(tmp_path / "in" / output_path.name)


def test_default_value_range_follows_bit_depth_and_calibration(program, tmp_path):
    """A bias of 0.2 adds 20% of the value range that is normalized to [0, 1]."""
    (tmp_path / "in").mkdir()
    image = VOLUME[0].astype(int)
    write_packed_tiff(tmp_path / "in" / "12.tif", image * 8, 12)
    write_packed_tiff(tmp_path / "expected.tif", image * 8 + 4095 // 5, 12)
    signed_volume, options = TIFF_CASES["signed"]
    tifffile.imwrite(tmp_path / "in" / "signed.tif", signed_volume, **options)
    program("apply", *write_filter_model(tmp_path / "brighter", bias=0.2), "in", "out")
    assert (tmp_path / "out" / "12.tif").read_bytes() == (tmp_path / "expected.tif").read_bytes()
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "out/signed.tif"), signed_volume + 65535 // 5
    )


def test_filter_output_is_independent_of_axis_order(program, tmp_path):
    volume = VOLUME.astype("f4") / 255
    layouts = {
        "nhw": lambda array: array,
        "hwn": lambda array: np.asfortranarray(np.moveaxis(array, 0, 2)),
        "nhw1": lambda array: array[..., None],
        "hw1": lambda array: array[0, ..., None],
    }
    (tmp_path / "in").mkdir()
    for name, convert_layout in layouts.items():
        np.save(tmp_path / "in" / f"{name}.npy", convert_layout(volume))
    kernel = np.arange(9).reshape(3, 3) / 36
    program("apply", *write_filter_model(tmp_path / "filter", kernel), "in", "out")
    reference = np.load(tmp_path / "out" / "nhw.npy")
    assert np.abs(reference - volume).mean() > 0.1
    for name, convert_layout in layouts.items():
        output = np.load(tmp_path / "out" / f"{name}.npy")
        np.testing.assert_allclose(output, convert_layout(reference), atol=1e-6, strict=True)


def test_tiff_sinograms_are_reconstructed_to_float_pages(program, tmp_path):
    sinograms = np.random.default_rng(0).uniform(0, 0.05, (2, 1000, 513)).astype("f4")
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in" / "a.tif", sinograms)
    np.save(tmp_path / "in" / "a.npy", sinograms)
    program("apply", *write_filter_model(tmp_path / "identity"), "in", "out")
    expected = np.load(tmp_path / "out" / "a.npy")
    assert expected.shape == (2, 362, 362)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a.tif"), expected, strict=True)


@pytest.mark.parametrize("paths", [("pairs.npz:X", "pairs.npz:Y"), ("pairs.mat:x", "pairs.mat:y")])
def test_npz_and_matlab_arrays_are_paired_by_slice_index(program, tmp_path, paths):
    clean = VOLUME.astype("f4") / 255
    noisy = clean + np.random.default_rng(1).normal(0, 0.05, clean.shape).astype("f4")
    np.savez(tmp_path / "pairs.npz", X=noisy[:, None], Y=clean[:, None], axes="SCYX")
    variables = {"x": np.moveaxis(noisy, 0, 2), "y": np.moveaxis(clean, 0, 2)}
    scipy.io.savemat(tmp_path / "pairs.mat", variables)
    settings = {"data.inputs": paths[0], "data.targets": paths[1]}
    result = program(
        "eval", "--json", *write_filter_model(tmp_path / "identity"), settings=settings
    )
    summary = json.loads(result.stdout)
    assert summary["slices"] == 8
    mse = np.mean((noisy - clean) ** 2, axis=(1, 2))
    assert summary["psnr_range_1"] == pytest.approx(np.mean(-10 * np.log10(mse)), abs=1e-3)
