"""`eval` compared with scikit-image, and the checkpoint metadata that `eval` and `apply` use."""

import csv
import json
import os
import re
import shutil

import numpy as np
import pydicom
import pytest
from conftest import ROOT, Program, write_dataset
from ct_files import (
    MU_MAX,
    decode_hu,
    generate_random_hu,
    read_hdf5_slices,
    write_ct_dicom,
    write_filter_model,
)
from runs import get_checkpoint_path, read_metrics, wait_for_line, write_config
from skimage.io import imread, imsave
from skimage.metrics import peak_signal_noise_ratio, structural_similarity


def run_eval(program, *args, **options):
    return json.loads(program("eval", *args, "--json", **options).stdout)


@pytest.fixture(scope="module")
def trained_run(module_directory, train_arguments, cache_directory):
    settings = {"train.epochs": 1, "fbp.cutoff": 0.8}
    Program(module_directory, cache_directory)(*train_arguments, settings=settings)
    return module_directory / "run"


@pytest.fixture
def gradient_pair_settings(tmp_path):
    """Settings for six pairs of noisy and clean gradient images with values from 0 to 1."""
    clean = np.linspace(0, 1, 20, dtype="f4") * np.linspace(0.5, 1, 120).reshape(6, 20, 1)
    np.save(tmp_path / "clean.npy", clean.astype("f4"))
    noise = np.random.default_rng(0).normal(0, 0.05, clean.shape)
    np.save(tmp_path / "noisy.npy", (clean + noise).astype("f4"))
    return {"data.inputs": "noisy.npy", "data.targets": "clean.npy"}


def test_published_unet_matches_reference_scores(program, test_data):
    settings = {
        "model.name": "unet",
        "model.weights": test_data / "unet" / "lodopab_fbpunet.safetensors",
        "fbp.ramp": "odl",
        "precision": "fp32",
    }
    summary = run_eval(program, "--data", test_data / "lodopab-slice", settings=settings)
    assert (summary["psnr"], summary["input_psnr"]) == pytest.approx((30.1930, 28.9568), abs=2e-3)
    assert (summary["ssim"], summary["ssim_range_1"]) == pytest.approx((0.72672, 0.77386), abs=1e-4)
    assert (summary["part"], summary["slices"], summary["training_overlap"]) == ("test", 1, None)


def test_scores_match_scikit_image(program, tiny_dataset, tmp_path):
    model = write_filter_model(tmp_path / "model", np.full((3, 3), 1 / 9), bias=0.001)
    summary = run_eval(program, *model, "--data", tiny_dataset, "--part=train", "--output=out")
    program("apply", *model, tiny_dataset, "denoised")
    outputs = read_hdf5_slices(tmp_path / "denoised" / "reco_train_000.hdf5")
    targets = read_hdf5_slices(tiny_dataset / "ground_truth_train_000.hdf5")
    reference_metrics = {
        "psnr": lambda x, y: peak_signal_noise_ratio(y, x, data_range=np.ptp(y)),
        "ssim": lambda x, y: structural_similarity(y, x, data_range=np.ptp(y)),
        "psnr_range_1": lambda x, y: peak_signal_noise_ratio(y, x, data_range=1),
        "ssim_range_1": lambda x, y: structural_similarity(y, x, data_range=1),
        "rmse_hu": lambda x, y: np.sqrt(np.mean((x - y) ** 2)) * MU_MAX / 0.01998,
        "mean_error_hu": lambda x, y: np.mean(x - y) * MU_MAX / 0.01998,
    }
    rows = list(csv.DictReader((tmp_path / "out" / "slices.csv").read_text().splitlines()))
    for key, compute_metric in reference_metrics.items():
        expected = list(map(compute_metric, outputs.astype("f8"), targets.astype("f8")))
        assert [float(row[key]) for row in rows] == pytest.approx(expected, abs=1e-4)
        assert summary[key] == pytest.approx(np.mean(expected), abs=1e-4)
        assert summary[f"{key}_std"] == pytest.approx(np.std(expected), abs=1e-4)
    images = [imread(tmp_path / "out" / f"{name}.png") for name in ("best", "median", "worst")]
    assert len({image.tobytes() for image in images}) == 3


def test_checkpoint_psnr_matches_validation(program, trained_run):
    summary = run_eval(program, "--checkpoint", trained_run)
    assert summary["psnr"] == pytest.approx(read_metrics(trained_run)[0]["val_psnr"], abs=1e-4)
    assert (summary["part"], summary["training_overlap"]) == ("validation", 0)
    assert "cutoff 0.8" in program("eval", "--checkpoint", trained_run).stdout


@pytest.mark.parametrize("split", ["validation", "test"])
def test_default_selection_excludes_training_slices(program, tmp_path, split):
    config_path = write_config(tmp_path, write_dataset(tmp_path / "dataset", **{split: 3}))
    program("--config", config_path, settings={"output": "run", "train.epochs": 1})
    summary = run_eval(program, "--checkpoint", "run")
    assert (summary["slices"], summary["training_overlap"]) == (1, 0)


def test_overlap_detection_ignores_file_name_and_dose(program, trained_run, tiny_dataset, tmp_path):
    write_dataset(tmp_path / "targets", seed=1, test=2)
    source_path = tiny_dataset / "ground_truth_train_000.hdf5"
    shutil.copy(source_path, tmp_path / "targets" / "ground_truth_test_001.hdf5")
    program("simulate", "targets", "dataset", "--photons", "500")
    arguments = ("--checkpoint", trained_run, "--data", "dataset", "--allow-domain-shift")
    result = program("eval", *arguments, "--json")
    assert json.loads(result.stdout)["training_overlap"] == 5
    assert "5 of 7 slices overlap" in result.stderr


def test_png_errors_are_in_stored_values(program, tmp_path):
    clean = np.random.default_rng(0).integers(0, 250, (20, 30), "u1")
    imsave(tmp_path / "clean.png", clean)
    imsave(tmp_path / "noisy.png", clean + 3)
    settings = {"data.inputs": "noisy.png", "data.targets": "clean.png"}
    model = write_filter_model(tmp_path / "model")
    summary = run_eval(program, *model, "--output", "out", settings=settings)
    assert (summary["rmse"], summary["mean_error"]) == pytest.approx((3, 3), abs=1e-3)
    target_panel = imread(tmp_path / "out" / "best.png")[-20:, -30:]
    assert np.allclose(target_panel, 255 * ((clean - clean.min()) / np.ptp(clean)), atol=1)


def test_identical_pair_is_excluded_from_means(program, gradient_pair_settings, tmp_path):
    clean, noisy = (np.load(tmp_path / f"{name}.npy") for name in ("clean", "noisy"))
    noisy[-1] = clean[-1]
    np.save(tmp_path / "noisy.npy", noisy)
    model = write_filter_model(tmp_path / "model")
    summary = run_eval(program, *model, settings=gradient_pair_settings)
    expected = np.mean(
        [
            peak_signal_noise_ratio(target, image, data_range=np.ptp(target))
            for target, image in zip(clean[:-1], noisy[:-1], strict=True)
        ]
    )
    assert (summary["psnr"], summary["input_psnr"]) == pytest.approx((expected, expected), abs=1e-4)
    assert (summary["slices"], summary["identical_slices"]) == (6, 1)
    assert summary["rmse"] == pytest.approx(0.05, rel=0.1)  # the RMSE of non-CT data is not in HU


def test_evaluations_do_not_overwrite_each_other(program, gradient_pair_settings, tmp_path):
    settings = gradient_pair_settings
    models = [write_filter_model(tmp_path / str(bias), bias=bias) for bias in (0.0, 0.1)]
    summaries = [run_eval(program, *models[index], settings=settings) for index in (0, 1, 0)]
    expected = ["eval/filter-given", "eval/filter-given-2", "eval/filter-given"]
    assert [summary["output"] for summary in summaries] == expected
    result = program("eval", *models[1], "--output", expected[0], settings=settings, status=2)
    assert "another --output" in result.stderr
    for summary in summaries:
        assert json.loads((tmp_path / summary["output"] / "summary.json").read_text()) == summary


def test_latin1_path_is_encoded_as_valid_json(program, tiny_dataset, tmp_path):
    directory_name = os.fsdecode("données".encode("latin-1"))
    (tmp_path / directory_name).symlink_to(tiny_dataset)
    model = write_filter_model(tmp_path / "model")
    result = program("eval", *model, "--data", directory_name, "--json", text=False)
    assert json.loads(result.stdout.decode("utf-8"))["data"] == "données"


def test_checkpoint_can_be_pruned_during_evaluation(program, trained_run, tmp_path):
    shutil.copytree(trained_run, tmp_path / "copy")
    process = program.start("eval", "--checkpoint", "copy", "--json")
    wait_for_line("Loaded ", process)
    shutil.rmtree(tmp_path / "copy")
    summary = json.loads(process.communicate()[0])
    assert summary["psnr"] == pytest.approx(read_metrics(trained_run)[0]["val_psnr"], abs=1e-4)


def test_missing_split_error_lists_available_splits(program, trained_run):
    result = program("eval", "--checkpoint", trained_run, "--part", "test", status=2)
    assert "no test split, only train, validation" in result.stderr


def test_paired_checkpoint_restores_split_and_value_range(program, tiny_dataset, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(5):
        clean = generate_random_hu(seed=index) // 2
        noisy = clean + rng.normal(0, 9, clean.shape)
        write_ct_dicom(tmp_path / "clean" / f"{index}.dcm", clean, z=index)
        write_ct_dicom(tmp_path / "noisy" / f"{index}.dcm", noisy, z=index)
    pair_settings = {"data.inputs": "noisy", "data.targets": "clean"}
    settings = pair_settings | {"data.path": "null", "output": "run", "train.epochs": 1}
    program("--config", write_config(tmp_path, tiny_dataset), settings=settings)
    model = ("--checkpoint", get_checkpoint_path(tmp_path / "run"))
    summary = run_eval(program, *model)
    # Validation scores the output before it is rounded to the integers of the file.
    rounding_loss_db = -10 * np.log10(1 - 1 / 12 / summary["rmse_hu"] ** 2)
    expected_psnr = read_metrics(tmp_path / "run")[0]["val_psnr"] - rounding_loss_db
    assert summary["psnr"] == pytest.approx(expected_psnr, abs=0.02)
    assert summary["input_rmse_hu"] == pytest.approx(9, abs=0.5)
    assert (summary["slices"], summary["training_overlap"]) == (1, 0)
    assert run_eval(program, *model, settings=pair_settings)["training_overlap"] == 4
    summary = run_eval(program, *model, "--set=data.inputs=noisy")
    assert "bias" in summary
    assert "psnr" not in summary

    np.save(tmp_path / "hu.npy", decode_hu(pydicom.dcmread(tmp_path / "noisy" / "0.dcm")).T)
    program("apply", *model, "hu.npy", "out.npy")
    program("apply", *model, "noisy/0.dcm", "out.dcm")
    expected_hu = decode_hu(pydicom.dcmread(tmp_path / "out.dcm")).T
    assert np.abs(np.load(tmp_path / "out.npy") - expected_hu).max() < 0.51

    sinogram_path = tiny_dataset / "observation_validation_000.hdf5"
    assert "fbp.ramp" in program("apply", *model, sinogram_path, "a.h5", status=2).stderr
    program("apply", *model, sinogram_path, "a.h5", "--set=fbp.ramp=odl", "--allow-domain-shift")


def test_documented_pytorch_example_matches_apply(program, tiny_dataset, tmp_path, monkeypatch):
    settings = {
        "data.path": tiny_dataset,
        "data.patch": 24,
        "train.epochs": 1,
        "train.batch_size": 2,
        "device": "cpu",
    }
    program("--config", "lodopab.yaml", settings=settings)
    program("reconstruct", tiny_dataset / "observation_validation_000.hdf5", "fbp.hdf5")
    image = read_hdf5_slices(tmp_path / "fbp.hdf5")[0, 150:200, 150:220]
    np.save(tmp_path / "image.npy", image)
    checkpoint_path = get_checkpoint_path(tmp_path / "runs" / "lodopab", "best")
    program("apply", "--checkpoint", checkpoint_path, "image.npy", "out.npy", "--set=device=cpu")

    monkeypatch.chdir(tmp_path)
    manual_text = (ROOT / "docs/inference.md").read_text()
    namespace = {"image": image}
    exec(re.search(r"```python\n(.*?)```", manual_text, re.DOTALL)[1], namespace)
    assert np.abs(namespace["denoised"] - image).max() > 1e-4
    assert np.allclose(namespace["denoised"], np.load(tmp_path / "out.npy"), atol=1e-5)
