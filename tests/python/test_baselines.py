"""The published baselines: RED-CNN compared with PyTorch, and fine-tuning of the U-Net."""

import shutil
import subprocess
import sys

import numpy as np
import torch
from conftest import ROOT
from runs import read_metrics
from torch import nn


class RedCnn(nn.Module):
    """The published architecture, with transposed convolutions."""

    def __init__(self):
        super().__init__()
        for index in range(1, 6):
            self.add_module(f"conv{index}", nn.Conv2d(1 if index == 1 else 96, 96, 5))
            self.add_module(f"tconv{index}", nn.ConvTranspose2d(96, 1 if index == 5 else 96, 5))

    def forward(self, image):
        outer_skip = self.conv2(self.conv1(image).relu()).relu()
        inner_skip = self.conv4(self.conv3(outer_skip).relu()).relu()
        x = (self.tconv1(self.conv5(inner_skip).relu()) + inner_skip).relu()
        x = (self.tconv3(self.tconv2(x).relu()) + outer_skip).relu()
        return (self.tconv5(self.tconv4(x).relu()) + image).relu()


def test_red_cnn_matches_transposed_convolutions(program, tmp_path):
    torch.manual_seed(0)
    network = RedCnn()
    for layer in network.children():
        nn.init.kaiming_normal_(layer.weight)  # so that the deepest layers affect the output
    torch.save(nn.DataParallel(network).state_dict(), tmp_path / "net.pt")
    script_path = ROOT / "scripts" / "convert_weights.py"
    command = [sys.executable, script_path, "net.pt", "net.safetensors", "--transposed", "tconv*"]
    subprocess.run(command, cwd=tmp_path, check=True)

    image = torch.rand(37, 52)
    np.save(tmp_path / "in.npy", image.numpy())
    settings = {"model": "{name: red-cnn, weights: net.safetensors}", "precision": "fp32"}
    program("apply", "in.npy", "out.npy", settings=settings)
    with torch.no_grad():
        expected = network.cpu().double()(image.double()[None])[0].numpy()
    assert 0.05 < np.mean(expected > 0) < 0.95, "the last ReLU must be partially active"
    error = np.linalg.norm(np.load(tmp_path / "out.npy") - expected)
    assert error < 1e-4 * np.linalg.norm(expected)


def test_red_cnn_trains_from_random_initialization(program, tiny_dataset, tmp_path):
    """The last ReLU alone improves PSNR, so the baseline is a run with a learning rate of 0."""

    def measure_psnr(patch_count, learning_rate):
        settings = {
            "data": f"{{path: {tiny_dataset}, patch: 32, patches_per_slice: {patch_count}}}",
            "model.name": "red-cnn",
            "train": "{epochs: 1, batch_size: 2}",
            "optimizer": f"{{switch_at: 1, adam: {{lr: {learning_rate}}}}}",
            "threads": 1,
            "output": f"run-{learning_rate}",
        }
        program("--config", "lodopab.yaml", settings=settings)
        return read_metrics(tmp_path / settings["output"])[0]["val_psnr"]

    assert measure_psnr(16, 1e-3) > measure_psnr(1, 0) + 0.2


def test_fine_tuning_improves_published_unet(program, test_data, tmp_path):
    """Train and validate on one real slice, without patches, as the U-Net was trained."""
    (tmp_path / "dataset").mkdir()
    for path in (test_data / "lodopab-slice").glob("*_test_000.hdf5"):
        for split in ("train", "validation"):
            shutil.copy(path, tmp_path / "dataset" / path.name.replace("test", split))
    settings = {
        "data": "{path: dataset, augment: false, check_pairs: false}",
        "model.name": "unet",
        "model.weights": test_data / "unet" / "lodopab_fbpunet.safetensors",
        "fbp.ramp": "odl",
        "model.freeze_batch_norm": "true",
        "train.epochs": 12,
        "threads": 1,
        "optimizer": "{switch_at: 1, adam: {lr: 2.0e-5}}",
        "precision": "fp32",
        "output": "run",
    }
    log = program("--config", "lodopab.yaml", settings=settings).stderr
    assert "Validation PSNR of the imported weights: 30.19 dB" in log
    assert read_metrics(tmp_path / "run")[-1]["val_psnr"] > 30.2
