"""checkpoints/best, best.json, the report and the result line name the same checkpoint."""

import json
import shutil

import numpy as np
import pytest
from array_runs import (
    ZERO_LEARNING_RATE,
    convert_to_format_1,
    generate_pairs,
    get_weights_path,
    rewrite_manifest,
    write_array_run,
)
from runs import (
    assert_same_training,
    get_checkpoint_path,
    list_checkpoint_names,
    read_manifest,
    read_metrics,
)
from safetensors.numpy import load_file, save_file

IMPORTED_CHECKPOINT_NAME = "epoch-0000-batch-000000"


@pytest.fixture(scope="module")
def train_arguments(module_directory):
    arguments = write_array_run(module_directory, *generate_pairs())
    return (*arguments, "--set=data.patches_per_slice=16")


@pytest.fixture(scope="module")
def noisier_data_settings(module_directory):
    directory = module_directory / "noisier"
    write_array_run(directory, *generate_pairs(noise_stddev=0.06, seed=1))
    return {f"data.{name}": directory / f"{name}.npy" for name in ("inputs", "targets")}


def assert_best_checkpoint(program, run_directory, result_line, expected_name, expected_psnr):
    assert get_checkpoint_path(run_directory, "best").name == expected_name
    assert result_line.startswith(f"Best: {expected_psnr:.2f} dB")
    assert result_line.rstrip().endswith(expected_name)
    best_score = json.loads((run_directory / "best.json").read_text())
    assert best_score["val_psnr"] == pytest.approx(expected_psnr)
    expected_html = f"Best PSNR</dt><dd>{expected_psnr:.2f} dB"
    assert expected_html in (run_directory / "report.html").read_text()
    run_copy = shutil.copytree(
        run_directory,
        run_directory.with_name("copy"),
        ignore=shutil.ignore_patterns("checkpoints", "report.html"),
    )
    program("report", run_copy)
    assert expected_html in (run_copy / "report.html").read_text()


def find_best_epoch(records):
    """Return the checkpoint name and `val_psnr` of the record with the highest `val_psnr`."""
    best_record = max(records, key=lambda record: record["val_psnr"])
    return f"epoch-{best_record['epoch']:04}", best_record["val_psnr"]


def read_final_psnr(run_directory):
    return read_metrics(run_directory)[-1]["val_psnr"]


def read_running_statistics(run_directory):
    tensors = load_file(get_weights_path(run_directory))
    return [tensors[f"norm.running_{name}"].tolist() for name in ("mean", "var")]


@pytest.mark.parametrize("format_version", [1, 2])
def test_parent_scores_on_different_data_are_excluded(
    program, train_arguments, trained_run, run_directory, noisier_data_settings, format_version
):
    arguments = (*train_arguments, "--resume", trained_run, "--set=train.epochs=8")
    result_line = program(*arguments, settings=noisier_data_settings).stdout
    records = read_metrics(run_directory)
    best_name, best_psnr = find_best_epoch(records[5:])
    initial_psnr = read_manifest(get_checkpoint_path(run_directory))["initial"]["val_psnr"]
    assert records[4]["val_psnr"] > best_psnr > initial_psnr
    if format_version == 1:
        convert_to_format_1(run_directory)
        program("report", run_directory)
        report_html = (run_directory / "report.html").read_text()
        assert f"Best PSNR</dt><dd>{best_psnr:.2f} dB" in report_html
        result_line = program(*arguments, settings=noisier_data_settings).stdout
    assert_best_checkpoint(program, run_directory, result_line, best_name, best_psnr)


@pytest.mark.parametrize("start_kind", ["import", "branch", "format 1 branch"])
def test_starting_weights_are_best_when_training_degrades_them(
    program, train_arguments, trained_run, run_directory, start_kind
):
    if start_kind == "import":
        arguments = (*train_arguments, f"--set=model.weights={get_weights_path(trained_run)}")
        best_name, expected_epoch_count = IMPORTED_CHECKPOINT_NAME, 2
    else:
        arguments = (*train_arguments, "--resume", trained_run)
        best_name, expected_epoch_count = "epoch-0005", 7
    settings = {
        "train": "{epochs: 20, patience: 2}",
        "checkpoint.keep": 1,
        "optimizer": "{switch_at: 1, schedule: constant, weight_decay: 1}",
    }
    result_line = program(*arguments, settings=settings).stdout
    if start_kind == "format 1 branch":
        convert_to_format_1(run_directory)
        result_line = program(*arguments, settings=settings).stdout
    assert len(read_metrics(run_directory)) == expected_epoch_count
    assert list_checkpoint_names(run_directory) == [best_name, f"epoch-{expected_epoch_count:04}"]
    assert "from the starting weights" in result_line
    best_psnr = read_final_psnr(trained_run)
    assert_best_checkpoint(program, run_directory, result_line, best_name, best_psnr)


def test_stored_non_finite_psnr_is_never_best(program, train_arguments, trained_run, run_directory):
    shutil.copytree(trained_run, run_directory)
    history = read_metrics(run_directory)
    history[-1]["val_psnr"] = None  # the JSON encoding of -inf, inf and NaN
    convert_to_format_1(run_directory)
    last_checkpoint = get_checkpoint_path(run_directory)
    rewrite_manifest(last_checkpoint, read_manifest(last_checkpoint) | {"history": history})
    result_line = program(*train_arguments).stdout
    assert_best_checkpoint(program, run_directory, result_line, *find_best_epoch(history[:-1]))


def test_result_line_reports_model_worse_than_input(program, train_arguments, trained_run):
    assert "worse" not in program(*train_arguments, settings={"output": trained_run}).stdout
    settings = {"model.layers": "[{type: conv, channels: 1, kernel: 3}]", "train.epochs": 1}
    result_line = program(*train_arguments, settings=settings).stdout.splitlines()[-1]
    assert "worse than its input" in result_line


@pytest.mark.parametrize("rounding_error", [0, 3e-8])
def test_identical_validation_pair_is_excluded(program, tmp_path, run_directory, rounding_error):
    inputs, targets = generate_pairs()
    inputs[-1] = targets[-1] + np.float32(rounding_error)
    result = program(*write_array_run(tmp_path, inputs, targets))
    assert result.stderr.count("exclude 1 of 2 validation pairs") == 1
    mean_squared_error = np.mean((inputs[-2] - targets[-2]) ** 2)
    expected_psnr = 10 * np.log10(np.ptp(targets[-2]) ** 2 / mean_squared_error)
    records = read_metrics(run_directory)
    assert records[0]["input_psnr"] == pytest.approx(expected_psnr, abs=1e-3)
    assert "worse" not in result.stdout
    assert_best_checkpoint(program, run_directory, result.stdout, *find_best_epoch(records))


def test_no_checkpoint_is_best_without_finite_psnr(program, tmp_path, run_directory):
    inputs, _ = generate_pairs()
    result = program(*write_array_run(tmp_path, inputs, inputs), "--set=data.check_pairs=false")
    assert result.stdout.startswith("Best: none")
    assert not (run_directory / "checkpoints/best").exists()
    assert "no finite PSNR" in (run_directory / "report.html").read_text()


def test_fine_tuning_at_zero_learning_rate_preserves_score(
    program, train_arguments, trained_run, run_directory
):
    settings = ZERO_LEARNING_RATE | {"data.patch": 8, "train.epochs": 2}
    import_settings = settings | {"model.weights": get_weights_path(trained_run)}
    result = program(*train_arguments, settings=import_settings)
    assert "BatchNorm running statistics are frozen" in result.stderr
    assert read_final_psnr(run_directory) == pytest.approx(read_final_psnr(trained_run), abs=1e-4)

    # The branch has no `model.weights`, so it can freeze the statistics only by inheritance.
    branch_settings = settings | {"output": "branch", "train.epochs": 3}
    program(*train_arguments, "--resume", run_directory, settings=branch_settings)
    branch_statistics = read_running_statistics(run_directory.with_name("branch"))
    assert branch_statistics == read_running_statistics(trained_run)


def test_format_1_run_continues_to_update_imported_statistics(
    program, train_arguments, trained_run, run_directory
):
    arguments = (*train_arguments, f"--set=model.weights={get_weights_path(trained_run)}")
    program(*arguments, settings={"model.freeze_batch_norm": "false", "output": "expected"})
    expected_run = run_directory.with_name("expected")
    shutil.copytree(expected_run, run_directory)
    convert_to_format_1(run_directory)
    for name in list_checkpoint_names(run_directory):
        if name not in ("epoch-0001", "epoch-0002"):
            shutil.rmtree(run_directory / "checkpoints" / name)
    result = program(*arguments, "--set=model.freeze_batch_norm=true", status=2)
    assert "`model.freeze_batch_norm` was false" in result.stderr
    program(*arguments)
    assert_same_training(run_directory, expected_run)
    assert read_running_statistics(run_directory) != read_running_statistics(trained_run)


def test_untrained_imported_statistics_are_not_frozen(
    program, train_arguments, trained_run, run_directory, tmp_path
):
    tensors = load_file(get_weights_path(trained_run))
    tensors["norm.running_mean"][:], tensors["norm.running_var"][:] = 0, 1
    save_file(tensors, tmp_path / "untrained.safetensors")
    settings = {"model.weights": "untrained.safetensors", "train.epochs": 1}
    program(*train_arguments, settings=settings | ZERO_LEARNING_RATE)
    assert read_final_psnr(run_directory) == pytest.approx(read_final_psnr(trained_run), abs=0.3)


@pytest.mark.parametrize(
    ("has_same_data", "expected_version"), [(True, 1), (False, 2)], ids=["same", "different"]
)
def test_branch_inherits_selection_version_only_on_same_data(
    program,
    train_arguments,
    trained_run,
    module_directory,
    run_directory,
    noisier_data_settings,
    has_same_data,
    expected_version,
):
    """Selection versions 1 and 2 split these slices identically, so the fingerprints are equal."""
    parent_directory = run_directory.with_name("parent")
    shutil.copytree(get_checkpoint_path(trained_run), parent_directory)
    parent_manifest = read_manifest(parent_directory)
    assert parent_manifest.pop("selection_version") == 2
    rewrite_manifest(parent_directory, parent_manifest)
    moved_inputs_path = shutil.copy(module_directory / "inputs.npy", run_directory.parent)
    settings = {"data.inputs": moved_inputs_path} if has_same_data else noisier_data_settings
    arguments = (*train_arguments, "--resume", parent_directory)
    for epoch_count in (6, 7):  # the second command resumes the branch
        program(*arguments, settings=settings | {"train.epochs": epoch_count})
        manifest = read_manifest(get_checkpoint_path(run_directory))
        assert manifest["selection_version"] == expected_version
