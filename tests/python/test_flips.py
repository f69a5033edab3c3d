"""`inference.flips`, compared with the same average in PyTorch."""

import json

import numpy as np
import pytest
import torch
from ct_files import read_hdf5_slices, write_filter_model
from safetensors.torch import save_file
from skimage.metrics import peak_signal_noise_ratio
from torch import nn

FLIP_SETTINGS = {"inference.flips": "true"}


def compute_flip_average(network, image):
    output_sum = 0
    for rotation_count in range(4):
        for flip_axes in ((), (1,)):
            transformed_image = torch.from_numpy(image).rot90(rotation_count).flip(flip_axes)
            with torch.no_grad():
                output_sum += (
                    network(transformed_image[None])[0].flip(flip_axes).rot90(-rotation_count)
                )
    return output_sum.numpy() / 8


@pytest.mark.parametrize("shape", [(31, 31), (9, 50), (300, 2100)])
def test_apply_matches_pytorch_average(program, tmp_path, shape):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 1, 3, padding=1)
    )
    layer_names = {"0": "a", "2": "b"}
    weights = {layer_names[key[0]] + key[1:]: value for key, value in network.state_dict().items()}
    save_file(weights, tmp_path / "network.safetensors")
    image = np.random.default_rng(0).random(shape, "f4")
    np.save(tmp_path / "in.npy", image)
    settings = FLIP_SETTINGS | {
        "model.layers": "[{name: a, type: conv, channels: 32, kernel: 3}, {type: relu},"
        " {name: b, type: conv, channels: 1, kernel: 3}]",
        "model.weights": "network.safetensors",
        "device": "cpu",
        "precision": "fp32",
        "threads": 1,
    }
    log = program("apply", "in.npy", "out.npy", settings=settings).stderr
    assert ("tiles" in log) == (max(shape) > 1024)
    expected = compute_flip_average(network, image)
    assert np.allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-5)


def test_flips_affect_eval_scores_and_apply_provenance(program, tiny_dataset, tmp_path):
    model = write_filter_model(tmp_path / "model", ((0, 0.3, 0.2), (0, 0.5, 0), (0, 0, 0)))
    arguments = ("eval", *model, "--data", tiny_dataset, "--json")
    default_summary, flip_summary = (
        json.loads(program(*arguments, settings=settings).stdout)
        for settings in ({}, FLIP_SETTINGS)
    )
    assert (default_summary["flips"], flip_summary["flips"]) == (False, True)
    assert flip_summary["psnr"] > default_summary["psnr"] + 0.1

    program("apply", *model, tiny_dataset, "denoised", settings=FLIP_SETTINGS)
    (output,) = read_hdf5_slices(tmp_path / "denoised" / "reco_validation_000.hdf5")
    (target,) = read_hdf5_slices(tiny_dataset / "ground_truth_validation_000.hdf5")
    expected = peak_signal_noise_ratio(target, output, data_range=np.ptp(target))
    assert flip_summary["psnr"] == pytest.approx(expected, abs=1e-4)
    program("apply", *model, tiny_dataset, "denoised", status=2)
