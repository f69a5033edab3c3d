"""A run's event file, read with TensorBoard's EventAccumulator."""

import io
import shutil

import numpy as np
import pytest
from ct_files import apply_window, read_hdf5_slices
from PIL import Image
from runs import read_metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

METRIC_KEY_BY_TAG = {
    "train/loss": "train_loss",
    "train/learning_rate": "lr",
    "validation/psnr": "val_psnr",
    "validation/ssim": "val_ssim",
    "validation/input_psnr": "input_psnr",
    "time/epoch_seconds": "seconds",
}


@pytest.fixture
def run_directory(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


def load_events(run_directory, purge_orphaned_data=False):
    """Without `purge_orphaned_data`, the result includes any duplicate or stale steps."""
    size_guidance = {"scalars": 0, "images": 0}  # 0 disables sampling
    return EventAccumulator(
        str(run_directory / "tensorboard"), size_guidance, purge_orphaned_data=purge_orphaned_data
    ).Reload()


def assert_events_match_metrics(events, run_directory, image_epochs):
    records = read_metrics(run_directory)
    for tag, key in METRIC_KEY_BY_TAG.items():
        expected = [(record["epoch"], np.float32(record[key])) for record in records]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected
    assert [event.step for event in events.Images("validation/slice")] == image_epochs


def test_events_contain_every_epoch_and_a_transposed_slice(trained_run, tiny_dataset):
    events = load_events(trained_run)
    assert_events_match_metrics(events, trained_run, [1, 2, 3, 4, 5])
    event = events.Images("validation/slice")[-1]
    image = np.asarray(Image.open(io.BytesIO(event.encoded_image_string)))
    assert image.shape == (event.height, event.width)
    target = read_hdf5_slices(tiny_dataset / "ground_truth_validation_000.hdf5")[0]
    assert np.abs(image[-362:, -362:] - apply_window(target, -600, 1500)).max() < 1


def test_resume_preserves_wall_times_and_subsamples_images(program, train_arguments, run_directory):
    live_events = load_events(run_directory, purge_orphaned_data=True)
    wall_times = [event.wall_time for event in live_events.Scalars("train/loss")]
    program(*train_arguments, "--set=train.epochs=11")
    for events in (load_events(run_directory), live_events.Reload()):
        assert_events_match_metrics(events, run_directory, [*range(1, 9), 10, 11])
        assert [event.wall_time for event in events.Scalars("train/loss")[:5]] == wall_times


def test_retrained_epochs_are_not_duplicated(program, train_arguments, run_directory):
    for epoch in (4, 5):
        shutil.rmtree(run_directory / f"checkpoints/epoch-{epoch:04}")
    program(*train_arguments, "--set=train.epochs=6")
    assert_events_match_metrics(load_events(run_directory), run_directory, [1, 2, 3, 4, 5, 6])


def test_truncated_or_missing_event_file_is_rebuilt(program, train_arguments, run_directory):
    [path] = (run_directory / "tensorboard").iterdir()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    program(*train_arguments)
    assert_events_match_metrics(load_events(run_directory), run_directory, [1, 2])
    shutil.rmtree(run_directory / "tensorboard")
    program(*train_arguments, "--set=train.epochs=6")
    assert_events_match_metrics(load_events(run_directory), run_directory, [6])
