"""`denoise-train report`, and report.html as rendered by headless Chromium."""

import csv
import json
import re
import shutil
import signal

import numpy as np
import pytest
from conftest import write_dataset
from ct_files import apply_window, normalize_hu, read_hdf5_slices
from report_page import NAME_WITH_MARKUP, decode_png, open_report_page
from runs import get_checkpoint_path, read_metrics, wait_for_line
from selenium import webdriver
from selenium.webdriver.common.by import By


@pytest.fixture(scope="module")
def data_directory(module_directory):
    return write_dataset(module_directory / "dataset", train=3, validation=4)


@pytest.fixture
def run_directory(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


@pytest.fixture(scope="module")
def page():
    with open_report_page() as report_page:
        yield report_page


def test_report_matches_run_metrics(page, trained_run):
    text = page.load_file(trained_run / "report.html").get_text()
    records = read_metrics(trained_run)
    best_record = max(records, key=lambda record: record["val_psnr"])
    assert f"{best_record['val_psnr']:.2f} dB\nafter epoch {best_record['epoch']}" in text
    assert f"input PSNR {best_record['input_psnr']:.2f} dB" in text
    assert f"Planned\n{records[-1]['planned_peak_bytes'] / 2**20:.1f} MiB" in text
    assert f"Measured\n{records[-1]['peak_bytes'] / 2**20:.1f} MiB" in text
    assert "report" in page.get_text(".memory-items")
    assert "optimizer.switch_at 0.6 0.8" in text
    assert "Images per second" in text

    psnr_chart = page.find_element("svg")
    circles = psnr_chart.find_elements(By.TAG_NAME, "circle")
    x, y = (
        np.array([float(circle.get_attribute(name)) for circle in circles]) for name in ("cx", "cy")
    )
    psnrs = [record[key] for key in ("val_psnr", "input_psnr") for record in records]
    assert np.corrcoef(y, psnrs)[0, 1] < -0.9999
    marker_commands = psnr_chart.find_element(By.CLASS_NAME, "marker").get_attribute("d")
    assert x[2] < float(marker_commands[1:].split()[0]) < x[3]


def test_viewer_matches_transposed_model_output(
    page, program, trained_run, data_directory, tmp_path
):
    sinogram_path = data_directory / "observation_validation_000.hdf5"
    program("reconstruct", sinogram_path, "input.hdf5")
    program("apply", "--checkpoint", get_checkpoint_path(trained_run), sinogram_path, "output.hdf5")
    expected = {
        "input": read_hdf5_slices(tmp_path / "input.hdf5")[2],
        "output": read_hdf5_slices(tmp_path / "output.hdf5")[2],
        "target": read_hdf5_slices(data_directory / "ground_truth_validation_000.hdf5")[2],
    }

    page.load_file(trained_run / "report.html").select_option("#slice", "3 of 4")
    assert page.get_text("#caption") == "after epoch 5"
    for window_name, level, width in (("Soft tissue", 40, 400), ("Lung", -600, 1500)):
        page.select_option("#window", window_name)
        for name, image in expected.items():
            error = page.read_canvas(f"#{name}")[..., 0] - apply_window(image, level, width)
            assert np.abs(error).max() < 1

    colorbar_max = float(page.get_text("#colorbar-max").split()[0]) * (
        normalize_hu(1) - normalize_hu(0)
    )
    difference = np.clip((expected["output"] - expected["target"]).T / colorbar_max, -1, 1)
    red, _, blue = np.moveaxis(page.read_canvas("#difference"), 2, 0)
    assert np.abs(np.where(difference > 0, red, -blue) / 255 - difference).max() < 0.05


def test_click_moves_split_view_divider(page, trained_run):
    [split_view] = page.load_file(trained_run / "report.html").find_elements("#split-view")

    def capture_split_view(divider_fraction):
        x_offset = round((divider_fraction - 0.5) * (split_view.size["width"] - 2))
        actions = webdriver.ActionChains(page.driver, duration=0)
        actions.move_to_element_with_offset(split_view, x_offset, 0).click().perform()
        return decode_png(split_view.screenshot_as_png)

    output_image, input_image, split_image = (capture_split_view(x) for x in (0, 1, 1 / 3))
    divider_x = split_image.shape[1] // 3
    left_region, right_region = np.s_[:, 40 : divider_x - 40], np.s_[:, divider_x + 40 : -40]
    assert not np.array_equal(output_image[left_region], input_image[left_region])
    assert np.array_equal(split_image[left_region], input_image[left_region])
    assert np.array_equal(split_image[right_region], output_image[right_region])
    pattern = r"Pixel \(\d+, \d+\): input \S+ HU, .*, target \S+ HU"
    assert re.fullmatch(pattern, page.get_text("#pixel-values"))


def test_non_ct_images_use_stored_orientation(page, program, train_arguments, tmp_path):
    rng = np.random.default_rng(0)
    clean = rng.integers(20, 230, (2, 30, 600), dtype="u1")
    np.save(tmp_path / "clean.npy", clean)
    np.save(tmp_path / "noisy.npy", clean + rng.integers(0, 9, clean.shape, dtype="u1"))
    training_keys = "inputs: noisy.npy, targets: clean.npy, check_pairs: false"
    validation_keys = "validation_inputs: noisy.npy, validation_targets: clean.npy"
    settings = {"data": f"{{{training_keys}, {validation_keys}}}", "train.epochs": 1}
    program(*train_arguments, settings=settings)

    page.load_file(tmp_path / "run/report.html").select_option("#slice", "2 of 2, center crop")
    expected = (clean[1, :, 44:556] - 20.0) * 255 / 209
    assert np.abs(page.read_canvas("#target")[..., 0] - expected).max() < 1
    page.find_element("#transpose").click()
    page.wait_until_rendered()
    assert np.abs(page.read_canvas("#target")[..., 0] - expected.T).max() < 1


def test_comparison_escapes_names_and_fits_mobile_viewport(
    page, program, train_arguments, run_directory, tmp_path
):
    program(*train_arguments, settings={"output": NAME_WITH_MARKUP, "seed": 1, "train.epochs": 2})
    minimal_run = shutil.copytree(run_directory, tmp_path / ("min" * 30))
    for entry in minimal_run.iterdir():
        if entry.name not in ("config.yaml", "metrics.jsonl"):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    page.load_file(tmp_path / NAME_WITH_MARKUP / "report.html", viewport_width=340)
    assert page.driver.title == page.get_text("h1") == NAME_WITH_MARKUP
    assert not page.find_elements("img")
    assert not page.has_horizontal_overflow()

    result = program("report", run_directory, NAME_WITH_MARKUP, minimal_run)
    assert result.stdout == "comparison.html\n"
    page.load_file(tmp_path / "comparison.html", viewport_width=340)
    legend_names = [item.text for item in page.find_elements(".legend li")]
    assert legend_names == ["run", NAME_WITH_MARKUP, minimal_run.name]
    assert len(page.find_elements("template")) == 3 * 4  # inputs and targets are deduplicated
    assert not page.find_elements("img")
    assert not page.has_horizontal_overflow()
    page.select_option("#baseline", NAME_WITH_MARKUP)
    baseline_image = page.read_canvas("#left")
    assert not np.array_equal(baseline_image, page.read_canvas("#right"))
    page.select_option("#run", NAME_WITH_MARKUP)
    assert np.array_equal(baseline_image, page.read_canvas("#output"))
    rows = [row.get_attribute("innerText").split() for row in page.find_elements(".settings tr")]
    assert rows[1:] == [["train.epochs", "5", "2", "5"], ["seed", "42", "1", "42"]]

    program("report", minimal_run)
    assert "Images per second\nno data" in page.load_file(minimal_run / "report.html").get_text()
    assert not page.find_elements("canvas")


def test_sweep_report_matches_csv(page, program, train_arguments, tmp_path):
    sweep_arguments = ("--batch-sizes=2,1000000", "--steps=1", "--epochs=1")
    program("sweep", *train_arguments, *sweep_arguments, settings={"memory.budget": "2GiB"})
    expected_html = (tmp_path / "run/sweep/report.html").read_bytes()
    program("report", "run", "--output", "regenerated.html")
    assert (tmp_path / "regenerated.html").read_bytes() == expected_html
    page.load_file(tmp_path / "regenerated.html")
    with open(tmp_path / "run/sweep/sweep.csv", newline="") as file:
        successful_row, failed_row = csv.DictReader(file)
    assert f"{float(successful_row['val_psnr']):.2f} ok" in page.get_text(".sweep")
    assert failed_row["error"] in page.get_text(".sweep")


def test_resumed_run_has_same_slices_as_uninterrupted_run(program, train_arguments, tmp_path):
    def read_encoded_images(run_name):
        return re.findall("<template.*", (tmp_path / run_name / "report.html").read_text())

    settings = {"data.patches_per_slice": 200, "train.epochs": 3}
    program(*train_arguments, settings=settings | {"output": "uninterrupted"})
    process = program.start(*train_arguments, settings=settings)
    wait_for_line("Epoch 1/3", process)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    epoch_count = len(read_metrics(tmp_path / "run"))
    assert f"{epoch_count} of 3 epochs" in (tmp_path / "run/report.html").read_text()
    for _ in range(2):  # the second invocation resumes a completed run
        program(*train_arguments, settings=settings)
        assert read_encoded_images("run") == read_encoded_images("uninterrupted") != []


def test_slices_of_discarded_epoch_are_omitted(program, train_arguments, run_directory):
    (get_checkpoint_path(run_directory) / "model.safetensors").write_bytes(b"")
    lines = (run_directory / "metrics.jsonl").read_text().splitlines(keepends=True)
    (run_directory / "metrics.jsonl").write_text("".join(lines[:-1]))
    program("report", run_directory)
    assert "<template" not in (run_directory / "report.html").read_text()
    program(*train_arguments)
    assert "data-caption='after epoch 5'" in (run_directory / "report.html").read_text()


def test_downsampling_bounds_file_size_and_preserves_outliers(program, run_directory):
    initial_bytes = (run_directory / "report.html").stat().st_size
    records = read_metrics(run_directory)
    records += [records[-1] | {"epoch": epoch, "steps": 2 * epoch} for epoch in range(6, 20001)]
    records[12345]["train_loss"] = 900
    lines = [json.dumps(record) + "\n" for record in records]
    (run_directory / "metrics.jsonl").write_text("".join(lines))
    program("report", run_directory)
    html = (run_directory / "report.html").read_text()
    assert len(html) < initial_bytes + 60_000
    assert re.search(r">1e\+0[34]<", html)


def test_report_failure_does_not_affect_training(program, train_arguments, trained_run, tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("report.html", "tensorboard"):
        (tmp_path / "run" / name).write_text("user data")
    assert program(*train_arguments).stderr.count("could not be updated") == 2
    expected_psnr = read_metrics(trained_run)[-1]["val_psnr"]
    assert read_metrics(tmp_path / "run")[-1]["val_psnr"] == expected_psnr
    assert (tmp_path / "run/report.html").read_text() == "user data"


def test_errors_name_invalid_inputs(program, run_directory):
    def get_report_error(*arguments):
        return program("report", *arguments, status=2).stderr

    assert "missing is not a directory" in get_report_error("missing")
    assert "neither a run" in get_report_error(".")
    assert "not a report" in get_report_error(run_directory, "--output=run/config.yaml")
    (run_directory / "report-data.json").write_text('{"epoch": 5')
    program("report", run_directory)
    (run_directory / "best.json").write_text("{")
    assert "best.json is corrupt" in get_report_error(run_directory)
    (run_directory / "metrics.jsonl").write_text('{"epoch": 1, "st')
    assert "metrics.jsonl is corrupt" in get_report_error(run_directory)
