"""Conversion and rejection of inputs by the training-domain check of `apply` and `eval`."""

import json
import re
import shutil
import tarfile

import h5py
import numpy as np
import pydicom
import pytest
import tifffile
from conftest import Program
from ct_files import (
    MU_MAX,
    decode_hu,
    generate_body_phantom,
    normalize_hu,
    read_hdf5_slices,
    read_series,
    write_filter_model,
    write_series,
)
from runs import get_checkpoint_path, read_manifest, write_config
from skimage import data as sample_images

CLEAN, NOISY = generate_body_phantom(12)
TEST_CLEAN, TEST_NOISY = generate_body_phantom(seed=1)
CAMERA_TILES = (
    sample_images.camera().reshape(4, 128, 4, 128).swapaxes(1, 2).reshape(16, 128, 128) / 255
)


def add_offset(hu):
    return (hu + 1024).astype("u2")


def apply_window(hu):
    return ((hu + 300) / 600).clip(0, 1).astype("f4")


def add_noise(image, stddev):
    return (image + np.random.default_rng(0).normal(0, stddev / 255, image.shape)).astype("f4")


TRAINING_PAIRS = {
    "hu": (NOISY, CLEAN),
    "offset": (add_offset(NOISY), add_offset(CLEAN)),
    "windowed": (apply_window(NOISY), apply_window(CLEAN)),
    "photographs": (add_noise(CAMERA_TILES, 25), CAMERA_TILES.astype("f4")),
}


def remove_domain(directory):
    """Convert a checkpoint to the format of version 0.2.0, which stored no domain."""
    content = json.dumps(read_manifest(directory) | {"domain": {}}).encode()
    (directory / "checkpoint.json").write_bytes(content)
    checksum = 0xCBF29CE484222325  # FNV-1a
    for byte in content:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    path = directory / "checksums.txt"
    path.write_text(re.sub(r"\w+(?=  checkpoint.json)", f"{checksum:016x}", path.read_text()))


@pytest.fixture(scope="module")
def checkpoint_factory(module_directory, tiny_dataset, cache_directory):
    """Returns checkpoints trained on TRAINING_PAIRS[name] or, for any other name, on sinograms."""

    program = Program(module_directory, cache_directory)

    def get_checkpoint(name, is_legacy=False):
        run_directory = module_directory / name
        legacy_path = module_directory / f"{name}_legacy"
        if not run_directory.exists():
            settings = {"output": name, "train.epochs": 1, "data.patches_per_slice": 16}
            if name in TRAINING_PAIRS:
                for key, volume in zip(("inputs", "targets"), TRAINING_PAIRS[name], strict=True):
                    np.save(module_directory / f"{name}_{key}.npy", volume)
                    settings[f"data.{key}"] = f"{name}_{key}.npy"
                settings["data.values"] = "hu" if name == "hu" else "auto"
            program("--config", write_config(module_directory, tiny_dataset), settings=settings)
            remove_domain(shutil.copytree(get_checkpoint_path(run_directory), legacy_path))
        return legacy_path if is_legacy else get_checkpoint_path(run_directory)

    return get_checkpoint


@pytest.fixture
def apply_runner(program, checkpoint_factory, tmp_path):
    """A function that runs `apply` on an array or a path in `tmp_path`, and returns the log."""

    def run_apply(name, source, *options, is_legacy=False, status=0):
        if isinstance(source, np.ndarray):
            np.save(tmp_path / "in.npy", source)
            source = "in.npy"
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        model = ("--checkpoint", checkpoint_factory(name, is_legacy))
        return program("apply", *model, source, "out/", *options, status=status).stderr

    return run_apply


@pytest.fixture
def hu_run_settings(tmp_path):
    """Settings for one epoch of training on TRAINING_PAIRS["hu"]."""
    np.save(tmp_path / "inputs.npy", NOISY)
    np.save(tmp_path / "targets.npy", CLEAN)
    return {
        "data.inputs": "inputs.npy",
        "data.targets": "targets.npy",
        "data.values": "hu",
        "train.epochs": 1,
        "output": "run",
    }


def parse_suggested_option(log):
    return "--set=" + re.search(r"add `--set (data.values=\S+)`", log)[1]


@pytest.mark.parametrize(
    ("name", "source", "units", "noise_stddev"),
    [
        ("hu", "image", "hu", 40 / 4072),
        ("offset", "image", "unknown", 40 / 65535),
        ("photographs", "image", "unknown", 25 / 255),
        ("lodopab", "reconstruction", "attenuation", None),
    ],
)
def test_checkpoint_stores_training_domain(checkpoint_factory, name, source, units, noise_stddev):
    domain = read_manifest(checkpoint_factory(name))["domain"]
    assert (domain["source"], domain["units"]) == (source, units)
    assert domain["minimum"] <= domain["low"] < domain["high"] <= domain["maximum"]
    if noise_stddev:
        noise_range = (domain["min_noise"], domain["max_noise"])
        assert noise_range == pytest.approx((noise_stddev, noise_stddev), rel=0.35)


def test_branch_recomputes_domain_and_resume_preserves_it(
    program, checkpoint_factory, module_directory, tmp_path
):
    parent_path = checkpoint_factory("hu")
    np.save(tmp_path / "noisier.npy", generate_body_phantom(12, noise_stddev=120)[1])
    arguments = ("--config", module_directory / "hu" / "config.yaml", "--resume", parent_path)
    domains = []
    for epoch_count in (2, 3):
        settings = {"data.inputs": "noisier.npy", "output": "branch", "train.epochs": epoch_count}
        program(*arguments, settings=settings)
        domains.append(read_manifest(get_checkpoint_path(tmp_path / "branch"))["domain"])
    assert domains[0] == domains[1]
    assert domains[0]["min_noise"] > 2 * read_manifest(parent_path)["domain"]["max_noise"]


@pytest.mark.parametrize("is_legacy", [False, True])
class TestCurrentAndLegacyCheckpoints:
    def test_reconstruction_model_accepts_only_fbp(
        self, program, apply_runner, tiny_dataset, tmp_path, is_legacy
    ):
        def run_apply(source, *options, status=0):
            return apply_runner("lodopab", source, *options, is_legacy=is_legacy, status=status)

        program("reconstruct", tiny_dataset / "observation_validation_000.hdf5", "fbp.hdf5")
        run_apply("fbp.hdf5")
        fbp = read_hdf5_slices(tmp_path / "fbp.hdf5")
        run_apply(fbp.clip(0, 1))
        integer_hu = np.rint((fbp * MU_MAX - 20) / 0.01998).astype("i2")
        run_apply(integer_hu, parse_suggested_option(run_apply(integer_hu, status=2)))

        write_series(tmp_path / "series", TEST_NOISY)
        for source in ("series", TEST_NOISY, add_offset(TEST_NOISY), normalize_hu(TEST_NOISY)):
            log = run_apply(source, status=2)
            assert "scanner images" in log
            assert "--set data.inputs=" in log

    def test_offset_integers_require_explicit_range(self, apply_runner, tmp_path, is_legacy):
        apply_runner("hu", TEST_NOISY, is_legacy=is_legacy)
        expected = np.load(tmp_path / "out" / "in.npy") + 1024
        log = apply_runner("hu", add_offset(TEST_NOISY), is_legacy=is_legacy, status=2)
        assert parse_suggested_option(log) == "--set=data.values=23..4095"
        apply_runner("hu", add_offset(TEST_NOISY), parse_suggested_option(log), is_legacy=is_legacy)
        assert np.allclose(np.load(tmp_path / "out" / "in.npy"), expected, atol=0.1)
        hu_without_soft_tissue = np.where(
            np.abs(TEST_CLEAN) < 100, TEST_NOISY - 1000, TEST_NOISY
        ).clip(-1024)
        apply_runner("hu", hu_without_soft_tissue + 1024, is_legacy=is_legacy, status=2)
        raw_counts = 4 * TEST_NOISY + 20000
        assert "expects air" in apply_runner("hu", raw_counts, is_legacy=is_legacy, status=2)

    def test_8_bit_window_is_not_read_as_hounsfield_units(self, apply_runner, is_legacy):
        windowed_pixels = (255 * apply_window(TEST_NOISY)).astype("u1")
        assert "8-bit values" in apply_runner("hu", windowed_pixels, is_legacy=is_legacy, status=2)

    def test_windowed_model_requires_explicit_window_for_dicom(
        self, apply_runner, tmp_path, is_legacy
    ):
        write_series(tmp_path / "series", TEST_NOISY.swapaxes(1, 2))
        assert "LOW..HIGH" in apply_runner("windowed", "series", is_legacy=is_legacy, status=2)
        apply_runner("windowed", apply_window(TEST_NOISY), is_legacy=is_legacy)
        denoised = 600 * np.load(tmp_path / "out" / "in.npy") - 300
        expected = np.where(np.abs(TEST_NOISY) <= 300, denoised, TEST_NOISY)
        apply_runner("windowed", "series", "--set=data.values=-300..300", is_legacy=is_legacy)
        assert np.abs(read_series(tmp_path / "out").swapaxes(1, 2) - expected).max() < 0.51

    def test_uint16_model_converts_other_data_types(self, apply_runner, tmp_path, is_legacy):
        def run_apply(source, *options, status=0):
            return apply_runner("offset", source, *options, is_legacy=is_legacy, status=status)

        run_apply(add_offset(TEST_NOISY))
        expected = np.load(tmp_path / "out" / "in.npy")
        tifffile.imwrite(tmp_path / "float.tif", TEST_NOISY + 1024, photometric="minisblack")
        run_apply("float.tif")
        assert np.allclose(tifffile.imread(tmp_path / "out" / "float.tif"), expected)
        assert "0..65535" in run_apply("float.tif", "--set=data.values=0..1846", status=2)
        assert "-1024..64511" in run_apply(TEST_NOISY.astype("i2"), status=2)

        write_series(tmp_path / "series", TEST_NOISY.swapaxes(1, 2))
        run_apply("series", parse_suggested_option(run_apply("series", status=2)))
        assert np.abs(read_series(tmp_path / "out").swapaxes(1, 2) + 1024 - expected).max() < 0.51

    @pytest.mark.parametrize(("noise_stddev", "status"), [(2, 2), (20, 0), (80, 0), (400, 2)])
    def test_rejects_only_noise_outside_tolerated_range(
        self, apply_runner, is_legacy, noise_stddev, status
    ):
        volume = generate_body_phantom(noise_stddev=noise_stddev, seed=2)[1]
        log = apply_runner("hu", volume, is_legacy=is_legacy, status=status)
        assert ("its noise standard deviation is" in log) == (status == 2)

    def test_accepts_unseen_photographs(self, apply_runner, tmp_path, is_legacy):
        (tmp_path / "photographs").mkdir()
        for name, gain, stddev in (("brick", 1, 15), ("grass", 1, 50), ("moon", 0.2, 25)):
            noisy = add_noise(gain / 255 * getattr(sample_images, name)()[None, :64, :64], stddev)
            np.save(tmp_path / "photographs" / f"{name}.npy", np.repeat(noisy, 2, axis=0))
        pixels = np.rint(255 * add_noise(CAMERA_TILES[:2], 25).clip(0, 1))
        for dtype in ("u1", "f4"):
            np.save(tmp_path / "photographs" / f"{dtype}.npy", pixels.astype(dtype))
        log = apply_runner("photographs", "photographs", is_legacy=is_legacy, status=2)
        assert "f4.npy is outside" in log
        (tmp_path / "photographs" / "f4.npy").unlink()
        apply_runner("photographs", "photographs", is_legacy=is_legacy)


def test_reconstruction_model_rejects_noisy_512_matrix(apply_runner):
    hu = np.pad(np.full((300, 300), 40.0), 106, constant_values=-1000)
    noisy = (hu + np.random.default_rng(0).normal(0, 30, hu.shape)).astype("f4")
    assert "scanner images" in apply_runner("lodopab", noisy, "--set=data.values=hu", status=2)


def test_accepts_crop_of_air_and_bone(apply_runner):
    clean = np.where(TEST_CLEAN > -500, 900, -950)
    apply_runner("hu", (TEST_NOISY - TEST_CLEAN + clean).astype("f4"))


def test_model_of_clipped_inputs_denoises_pixels_below_air(apply_runner, tmp_path):
    volume = TEST_NOISY - 100 * (TEST_NOISY < -1001) * np.random.default_rng(0).random(48, "f4")
    outputs = []
    for source in (volume, volume.clip(-1001.001)):
        apply_runner("hu", source)
        outputs.append(np.load(tmp_path / "out" / "in.npy"))
    assert np.mean(np.isclose(*outputs, atol=0.01)[volume < -1001]) > 0.99


def test_identity_checkpoint_preserves_pixels_below_air(program, hu_run_settings, tmp_path):
    settings = hu_run_settings | {"optimizer": "{switch_at: 1, adam: {lr: 1.0e-12}}"}
    program(*write_filter_model(tmp_path / "identity"), settings=settings)
    np.save(tmp_path / "in.npy", TEST_NOISY)
    program("apply", "--checkpoint", get_checkpoint_path(tmp_path / "run"), "in.npy", "out.npy")
    assert np.allclose(np.load(tmp_path / "out.npy"), TEST_NOISY, atol=0.01)


def test_eval_and_apply_use_same_value_map(program, checkpoint_factory, tmp_path):
    for name, volume in (("noisy", TEST_NOISY), ("clean", TEST_CLEAN)):
        np.save(tmp_path / f"{name}.npy", volume + 1024)
    arguments = ("--checkpoint", checkpoint_factory("offset"))
    program("apply", *arguments, "noisy.npy", "out.npy")
    pair_settings = {"data.inputs": "noisy.npy", "data.targets": "clean.npy"}
    summary = json.loads(program("eval", *arguments, "--json", settings=pair_settings).stdout)
    errors = np.load(tmp_path / "out.npy") - 1024 - TEST_CLEAN
    assert summary["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2, (1, 2))).mean(), rel=1e-4)


def test_domain_shift_override_is_recorded_in_output(
    program, apply_runner, checkpoint_factory, tmp_path
):
    (tmp_path / "in").mkdir()
    write_series(tmp_path / "in" / "series", TEST_NOISY)
    write_series(tmp_path / "clean", TEST_CLEAN)
    np.save(tmp_path / "in" / "a.npy", normalize_hu(TEST_NOISY))
    with h5py.File(tmp_path / "in" / "b.h5", "w") as file:
        file["data"] = normalize_hu(TEST_NOISY)
    apply_runner("lodopab", "in", "--allow-domain-shift")
    with h5py.File(tmp_path / "out" / "b.h5") as file:
        assert b"--allow-domain-shift" in file.attrs["denoise_train_origin"]
    dicom = pydicom.dcmread(tmp_path / "out" / "series" / "000.dcm")
    assert "--allow-domain-shift" in dicom.DerivationDescription
    assert re.search("a.npy: .*--allow-domain-shift", (tmp_path / "out" / ".origins").read_text())

    arguments = ("eval", "--checkpoint", checkpoint_factory("lodopab"), "--json")
    pair_settings = {"data.inputs": "in/series", "data.targets": "clean"}
    assert "scanner images" in program(*arguments, settings=pair_settings, status=2).stderr
    summary = json.loads(program(*arguments, "--allow-domain-shift", settings=pair_settings).stdout)
    assert summary["domain_shift"] == "source"


def test_model_worse_than_input_requires_explicit_checkpoint(program, hu_run_settings, tmp_path):
    program(*write_filter_model(tmp_path / "biased", bias=0.1), settings=hu_run_settings)
    np.save(tmp_path / "in.npy", TEST_NOISY)
    best_path = get_checkpoint_path(tmp_path / "run", "best")
    for path in ("run", "run/checkpoints/best"):
        log = program("apply", "--checkpoint", path, "in.npy", "out.npy", status=2).stderr
        assert f"--checkpoint {best_path}" in log
    program("apply", "--checkpoint", best_path, "in.npy", "out.npy")


def test_real_scan_is_accepted_only_by_hu_model(apply_runner, test_data, tmp_path):
    """A model of reconstructions rejects an abdominal scan in every file format."""
    with tarfile.open(test_data / "scans" / "siemens.tar.xz") as archive:
        file_entries = [entry for entry in archive if entry.isfile()][:2]
        archive.extractall(tmp_path, file_entries, filter="data")
    hu = np.stack([decode_hu(pydicom.dcmread(tmp_path / entry.name)) for entry in file_entries])
    apply_runner("hu", "siemens")
    for source in ("siemens", hu, normalize_hu(hu), normalize_hu(hu)[:, 75:437, 75:437]):
        assert "scanner images" in apply_runner("lodopab", source, status=2)
