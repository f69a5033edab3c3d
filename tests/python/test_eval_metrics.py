"""The window, VIF, patient, baseline and noise results of `eval`, and its HTML page."""

import csv
import json
import shutil

import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
import torch
from conftest import Program
from ct_files import (
    MU_MAX,
    generate_body_phantom,
    read_hdf5_slices,
    read_series,
    write_filter_model,
    write_series,
)
from report_page import NAME_WITH_MARKUP, open_report_page
from selenium.webdriver import ActionChains
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

BOX_KERNEL = np.full((3, 3), 1 / 9)
PATIENT_NAMES = [NAME_WITH_MARKUP, "b", "c", "d", "e", "f"]
WINDOW_OPTION = "--window=-1350..149"


def run_eval(program, *args, **options):
    return json.loads(program("eval", *args, "--json", **options).stdout)


def read_column(path, key):
    return np.array([float(row[key]) for row in csv.DictReader(path.read_text().splitlines())])


def compute_vif(image, reference):
    from torchmetrics.functional.image import visual_information_fidelity

    tensors = (torch.tensor(array, dtype=torch.float64)[None, None] for array in (image, reference))
    return visual_information_fidelity(*tensors).item()


def compute_benchmark_scores(image_hu, target_hu, low, high):
    image, target = (array.clip(low, high) - low for array in (image_hu, target_hu))
    vif_image, vif_target = (array.clip(-1024, 1900) + 1024 for array in (image_hu, target_hu))
    return {
        "psnr_window": peak_signal_noise_ratio(target, image, data_range=high - low),
        "ssim_window": structural_similarity(target, image, data_range=high - low),
        "vif": compute_vif(vif_target, vif_image),
        "vif_target_reference": compute_vif(vif_image, vif_target),
    }


@pytest.fixture(scope="module")
def comparison(module_directory, cache_directory):
    """Compares two filters on six patients with 1 to 3 slices. Returns the summary."""
    for index, name in enumerate(PATIENT_NAMES):
        volumes = generate_body_phantom(1 + index % 3, 20 + 5 * index, seed=index, image_size=64)
        for directory_name, volume in zip(("clean", "noisy"), volumes, strict=True):
            volume[:, 20:24, 30:33] += 2200  # beyond the range of VIF
            volume[:, :5, :5] = -3024  # padding
            write_series(module_directory / directory_name / f"p{index}", volume, PatientID=name)
    program = Program(module_directory, cache_directory)
    model = write_filter_model(
        module_directory / "model", [[0, 0, 0], [0.05, 0.9, 0.05], [0, 0, 0]]
    )
    _, baseline_path = write_filter_model(module_directory / "baseline", BOX_KERNEL)
    program("apply", *model, "noisy", "denoised")
    options = (WINDOW_OPTION, "--baseline", baseline_path, "--output=out")
    settings = {"data.inputs": "noisy", "data.targets": "clean"}
    return run_eval(program, *model, *options, settings=settings)


@pytest.fixture(scope="module")
def page():
    with open_report_page() as report_page:
        yield report_page


def test_dicom_scores_match_scikit_image_and_torchmetrics(comparison, module_directory):
    def read_slices(name):
        return np.concatenate(
            [read_series(path) for path in sorted(module_directory.glob(f"{name}/p*"))]
        )

    for prefix, name in (("", "denoised"), ("input_", "noisy")):
        scores = [
            compute_benchmark_scores(image, target, -1350, 149)
            for image, target in zip(read_slices(name), read_slices("clean"), strict=True)
        ]
        for key in scores[0]:
            expected = [slice_scores[key] for slice_scores in scores]
            actual = read_column(module_directory / "out" / "slices.csv", prefix + key)
            assert actual == pytest.approx(expected, abs=1e-4), prefix + key
            assert comparison[prefix + key] == pytest.approx(np.mean(expected), abs=1e-4)


def test_lodopab_window_patients_and_baseline_fbp(program, tiny_dataset, tmp_path):
    shutil.copytree(tiny_dataset, tmp_path / "data")
    (tmp_path / "data" / "patient_ids_rand_validation.csv").write_text("7\n")
    model = write_filter_model(tmp_path / "model")
    baseline_path = tmp_path / "model" / "baseline.yaml"
    baseline_path.write_text(model[1].read_text() + "fbp.cutoff: 0.5\n")
    arguments = ("--data=data", "--window=-160..240")
    summary = run_eval(program, *model, *arguments, "--baseline", baseline_path)
    program("reconstruct", "data/observation_validation_000.hdf5", "fbp.hdf5")
    image, target = (
        (read_hdf5_slices(tmp_path / name)[0].astype("f8") * MU_MAX - 20) / 0.01998
        for name in ("fbp.hdf5", "data/ground_truth_validation_000.hdf5")
    )
    for key, expected in compute_benchmark_scores(image, target, -160, 240).items():
        assert summary[key] == pytest.approx(expected, abs=1e-4), key
    assert [(row["patient"], row["slices"]) for row in summary["patients"]] == [("7", 1)]
    baseline_psnr = run_eval(program, "--config", baseline_path, *arguments)["psnr"]
    assert summary["baseline_psnr"] == baseline_psnr != summary["psnr"]
    assert "too few patients (1)" in summary["difference_warning"]
    assert summary["difference"]["psnr"]["ci_low"] is None


def test_difference_is_paired_and_resampled_by_patient(comparison, module_directory):
    patients = comparison["patients"]
    assert [patient["patient"] for patient in patients] == PATIENT_NAMES
    slice_counts = np.array([patient["slices"] for patient in patients])
    assert slice_counts.tolist() == [1, 2, 3, 1, 2, 3]
    assert comparison["difference_warning"] is None
    for key in ("psnr", "ssim_window", "vif"):
        model, baseline = (
            read_column(module_directory / "out" / "slices.csv", prefix + key)
            for prefix in ("", "baseline_")
        )
        expected_means = [part.mean() for part in np.split(model, slice_counts.cumsum()[:-1])]
        assert [patient[key] for patient in patients] == pytest.approx(expected_means)
        patient_csv_path = module_directory / "out" / "patient-scores.csv"
        assert read_column(patient_csv_path, key) == pytest.approx(expected_means)
        difference = comparison["difference"][key]
        assert difference["mean"] == pytest.approx(np.mean(model - baseline), abs=1e-5)
        patient_differences = [patient[key] - patient[f"baseline_{key}"] for patient in patients]
        t_half_width = scipy.stats.t.ppf(0.975, 5) * scipy.stats.sem(patient_differences)
        assert 0.7 < (difference["ci_high"] - difference["mean"]) / t_half_width < 1.6
        assert difference["ci_low"] < difference["mean"]


def test_non_ct_images_with_unknown_or_listed_patients(program, tmp_path):
    clean = np.random.default_rng(0).integers(20, 200, (5, 41, 50), "u1")
    noisy = clean + np.random.default_rng(1).integers(0, 31, clean.shape, "u1") - 15
    np.save(tmp_path / "clean.npy", clean)
    np.save(tmp_path / "noisy.npy", noisy)
    model = write_filter_model(tmp_path / "model")
    arguments = (*model, "--baseline", model[1], "--window=50..150")
    settings = {"data.inputs": "noisy.npy", "data.targets": "clean.npy"}
    text = program("eval", *arguments, settings=settings).stdout
    assert "the patients are unknown; list them in `data.patients`" in text
    assert "50 to 150 in stored values" in text
    (tmp_path / "patients.txt").write_text("Ann\nBo\nCy\nDi\nEd\n")
    summary = run_eval(program, *arguments, settings=settings | {"data.patients": "patients.txt"})
    assert summary["difference"]["psnr"] == {"mean": 0, "ci_low": 0, "ci_high": 0}
    assert summary["patients"][0]["patient"] == "Ann"
    expected = compute_benchmark_scores(noisy[0].astype("f8"), clean[0].astype("f8"), 50, 150)
    assert {key: summary["patients"][0][key] for key in expected} == pytest.approx(
        expected, abs=1e-4
    )

    result = program("eval", *model, "--window=5..1", settings=settings, status=2)
    assert "--window is `5..1`" in result.stderr
    result = program("eval", *model, "--window=0..1", "--set=data.inputs=noisy.npy", status=2)
    assert "--window requires targets" in result.stderr


def test_correlated_noise_and_bias_without_targets(program, page, tmp_path):
    clean = generate_body_phantom(slice_count=3, image_size=256)[0]
    noise = np.random.default_rng(0).normal(size=clean.shape)
    noise = scipy.ndimage.gaussian_filter(noise, (0, 0.8, 0.8))
    noise *= np.where(clean > -500, 30, 3) / noise.std()
    np.save(tmp_path / "noisy.npy", (clean + 50 + noise).astype("f4"))
    offset_hu = 3
    model = write_filter_model(tmp_path / "model", BOX_KERNEL, bias=offset_hu * 0.01998 / MU_MAX)
    settings = {"data.inputs": "noisy.npy", "data.values": "hu"}
    summary = run_eval(program, *model, "--output=out", settings=settings)
    is_tissue = scipy.ndimage.binary_erosion(clean == 40, np.ones((1, 3, 3)))
    expected_stddev = scipy.ndimage.uniform_filter(noise, (1, 3, 3))[is_tissue].std()
    assert summary["noise_std_input"] == pytest.approx(30, rel=0.03)
    assert summary["noise_std_output"] == pytest.approx(expected_stddev, rel=0.04)
    assert summary["bias_flat"] == pytest.approx(offset_hu, abs=0.05)
    program("apply", *model, "noisy.npy", "out.npy", settings={"data.values": "hu"})
    difference = np.load(tmp_path / "out.npy") - np.load(tmp_path / "noisy.npy")
    assert summary["bias"] == pytest.approx(difference.mean(dtype="f8"), abs=1e-3)

    text = page.load_file(tmp_path / "out" / "summary.html").get_text()
    assert f"Noise (stored) {summary['noise_std_input']:.1f}" in text
    assert "Target" not in text
    assert page.read_canvas("#difference").any()


def test_noise_of_phantom_matches_repeated_scans(program, test_data, tmp_path):
    path = test_data / "phantom" / "low_contrast.npz"
    phantom = np.load(path)
    # The noise increases towards the center, so it is averaged over patches within the phantom.
    is_inside = scipy.ndimage.minimum_filter(phantom["truth"], 32, mode="nearest") > -500
    patch_variances = scipy.ndimage.uniform_filter(phantom["dose_010_absent"].var(0, ddof=1), 32)
    expected_stddev = np.sqrt(patch_variances[is_inside].mean())
    settings = {"data.inputs": f"{path}:dose_010_present", "data.values": "hu"}
    summary = run_eval(program, *write_filter_model(tmp_path / "model"), settings=settings)
    assert summary["noise_std_input"] == pytest.approx(expected_stddev, rel=0.03)
    assert (summary["noise_std_output"], summary["bias"]) == (summary["noise_std_input"], 0)


def test_page_shows_scores_spectra_and_zoomed_slices(comparison, page, module_directory):
    text = page.load_file(module_directory / "out" / "summary.html").get_text()
    assert f"{comparison['psnr_window']:.2f} +- {comparison['psnr_window_std']:.2f}" in text
    assert f"to {comparison['difference']['psnr']['ci_high']:+.3f})" in text
    assert NAME_WITH_MARKUP in page.get_text(".patients")
    assert not page.find_elements("img")
    assert len(page.find_elements("svg polyline")) == 6
    assert not page.has_horizontal_overflow()

    slice_index = int(page.get_text("#slice").partition(",")[0])
    noisy = np.concatenate(
        [read_series(path) for path in sorted(module_directory.glob("noisy/p*"))]
    )
    expected = 255 * np.clip((noisy[slice_index] + 160) / 400, 0, 1)
    assert np.allclose(page.read_canvas("#input")[..., 0], expected, atol=1)
    page.select_option("#baseline", "Baseline filter")
    assert not np.array_equal(page.read_canvas("#left"), page.read_canvas("#right"))
    page.select_option("#zoom", "4\N{MULTIPLICATION SIGN}")
    assert np.allclose(page.read_canvas("#input")[..., 0], expected[24:40, 24:40], atol=1)
    canvas = page.find_element("#input")
    x_offset = canvas.size["width"] // 4
    ActionChains(page.driver, duration=0).drag_and_drop_by_offset(canvas, x_offset, 0).perform()
    page.wait_until_rendered()
    assert np.allclose(page.read_canvas("#input")[..., 0], expected[24:40, 20:36], atol=1)
