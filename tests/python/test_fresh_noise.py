"""Training, resuming and evaluation with noise that is simulated from the ground truth."""

import json
import re
import shutil
import signal

import h5py
import pytest
from ct_files import write_filter_model
from runs import assert_same_run, get_checkpoint_path, read_metrics, wait_until, write_config


@pytest.fixture
def target_directory(tiny_dataset, tmp_path):
    """The tiny dataset without its observations."""
    ignore_observations = shutil.ignore_patterns("observation_*")
    return shutil.copytree(tiny_dataset, tmp_path / "targets", ignore=ignore_observations)


@pytest.mark.parametrize("uses_holdout", [False, True])
def test_train_and_eval_require_only_ground_truth(
    program, target_directory, tmp_path, uses_holdout
):
    if uses_holdout:
        (target_directory / "ground_truth_validation_000.hdf5").unlink()
    settings = {"output": "run", "train.epochs": 2}
    log = program("--config", write_config(tmp_path, target_directory), settings=settings).stderr
    assert "has no observation files" in log
    assert "fresh noise of 4096 photons per bin; validation uses a fixed noise realization" in log
    first_epoch, last_epoch = read_metrics(tmp_path / "run")
    assert first_epoch["input_psnr"] == last_epoch["input_psnr"]

    checkpoint_path = get_checkpoint_path(tmp_path / "run")
    summary = json.loads(program("eval", "--checkpoint", checkpoint_path, "--json").stdout)
    assert summary["drawn_photons"] == 4096
    assert summary["input_psnr"] == pytest.approx(last_epoch["input_psnr"], abs=1e-4)
    assert summary["psnr"] == pytest.approx(last_epoch["val_psnr"], abs=1e-4)


def test_fresh_noise_matches_dose_of_simulate_command(program, target_directory, tmp_path):
    program("simulate", target_directory, "simulated", "--photons", "300")
    arguments = ("eval", *write_filter_model(tmp_path / "model"), "--part", "train", "--json")
    stored_summary = json.loads(program(*arguments, "--data", "simulated").stdout)
    simulated_summary = json.loads(
        program(*arguments, "--data", target_directory, settings={"data.photons": 300}).stdout
    )
    assert (stored_summary["drawn_photons"], simulated_summary["drawn_photons"]) == (None, 300)
    assert simulated_summary["psnr"] != stored_summary["psnr"]
    assert simulated_summary["psnr"] == pytest.approx(stored_summary["psnr"], abs=0.1)

    settings = {"data.noise": "fresh", "train.epochs": 1}
    log = program("--config", write_config(tmp_path, "simulated"), settings=settings).stderr
    match = re.search(r"fresh noise of (\d+) photons per bin; validation uses the stored", log)
    assert int(match[1]) == pytest.approx(300, rel=0.025)


def test_unused_or_unmeasurable_dose_is_rejected(program, target_directory, tmp_path):
    program("simulate", target_directory, "dataset")
    arguments = ("plan", "--config", write_config(tmp_path, "dataset"))
    result = program(*arguments, settings={"data.photons": 300}, status=2)
    assert "applies only to simulated noise" in result.stderr
    with h5py.File(tmp_path / "dataset/observation_validation_000.hdf5", "r+") as file:
        file["data"][...] = 0.01
    result = program(*arguments, settings={"data.noise": "fresh"}, status=2)
    assert "cannot estimate the dose" in result.stderr


def test_archived_observations_are_not_replaced_by_simulated_noise(
    program, target_directory, tmp_path
):
    (target_directory / "observation_validation.zip").touch()
    config_path = write_config(tmp_path, target_directory)
    result = program("plan", "--config", config_path, "--set=data.noise=fresh", status=2)
    assert "has been extracted" in result.stderr


def test_resume_within_epoch_matches_uninterrupted_run(program, target_directory, tmp_path):
    arguments = ("--config", write_config(tmp_path, target_directory))
    settings = {"train.epochs": 2, "data.patches_per_slice": 200}
    program(*arguments, settings=settings | {"output": "uninterrupted", "data.cache": "off"})

    settings |= {"output": "resumed"}
    process = program.start(*arguments, settings=settings | {"checkpoint.minutes": 0})
    wait_until((tmp_path / "resumed" / "checkpoints" / "last").exists, process)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    program(*arguments, settings=settings | {"data.workers": 5})
    assert_same_run(tmp_path / "resumed", tmp_path / "uninterrupted")
