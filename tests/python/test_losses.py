"""`train.loss`, compared with float64 PyTorch and scikit-image."""

import numpy as np
import pytest
import torch
from channel_files import generate_channels
from launcher import MpiJob, needs_mpi
from runs import get_checkpoint_path, read_metrics, read_training_state
from safetensors.torch import save_file
from skimage.metrics import structural_similarity
from torch import nn

TRAINING_SLICE_COUNT = 5
MIXED_WEIGHTS = {"mse": 2, "l1": 1, "charbonnier": 0.5, "ssim": 0.1}


def compute_ssim(x, y):
    """Wang et al.'s formula, with a uniform 7 x 7 window and sample covariances."""

    def pool(images):
        return nn.functional.avg_pool2d(images, 7, stride=1)

    def compute_covariance(a, b):
        return (pool(a * b) - pool(a) * pool(b)) * 49 / 48

    luminance = (2 * pool(x) * pool(y) + 0.01**2) / (pool(x) ** 2 + pool(y) ** 2 + 0.01**2)
    variance_sum = compute_covariance(x, x) + compute_covariance(y, y)
    return (luminance * (2 * compute_covariance(x, y) + 0.03**2) / (variance_sum + 0.03**2)).mean()


LOSS_FUNCTIONS = {
    "mse": nn.functional.mse_loss,
    "l1": nn.functional.l1_loss,
    "charbonnier": lambda x, y: ((x - y) ** 2 + 1e-3**2).sqrt().mean(),
    "ssim": lambda x, y: 1 - compute_ssim(x, y),
}


class Problem:
    """One SGD step of a residual network on two-channel images."""

    def __init__(self, directory, weights):
        self.weights = weights
        inputs, targets = generate_channels(TRAINING_SLICE_COUNT + 1, 2, shape=(20, 26))
        np.save(directory / "low.npy", inputs)
        np.save(directory / "full.npy", targets)
        torch.manual_seed(0)
        self.network = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, bias=False),
            nn.BatchNorm2d(4),
            nn.Conv2d(4, 2, 3, padding=1),
        )
        self.network[2].weight.data *= 0.05
        save_file(self.network.state_dict(), directory / "initial.safetensors")
        images, self.targets = (
            torch.from_numpy(array[:TRAINING_SLICE_COUNT]).double() for array in (inputs, targets)
        )
        self.outputs = images + self.network.double()(images)
        self.settings = {
            "data": "{inputs: low.npy, targets: full.npy, patch: 0, augment: false}",
            "model": "{input_channel_count: 2, weights: initial.safetensors, standardize: false}",
            "model.layers": "[{type: conv, name: '0', channels: 4, kernel: 3, bias: false}, "
            "{type: batch_norm, name: '1'}, {type: conv, name: '2', channels: 2, kernel: 3}, "
            "{type: add, from: [input, '2']}]",
            "train": f"{{epochs: 1, batch_size: {TRAINING_SLICE_COUNT}}}",
            "train.loss": next(iter(weights)) if len(weights) == 1 else weights,
            "optimizer": "{switch_at: 0, clip: null}",
            "device": "cpu",
            "output": "run",
        }

    def assert_run_matches(self, run_directory):
        loss = sum(
            weight * LOSS_FUNCTIONS[name](self.outputs, self.targets)
            for name, weight in self.weights.items()
        )
        loss.backward()
        assert read_metrics(run_directory)[0]["train_loss"] == pytest.approx(loss.item(), rel=1e-5)
        # After one step, SGD's momentum buffer equals the gradient.
        gradients = read_training_state(get_checkpoint_path(run_directory), "sgd.momentum/")
        for name, parameter in self.network.named_parameters():
            error = torch.from_numpy(gradients[name]) - parameter.grad
            assert error.norm() < 1e-4 * parameter.grad.norm(), name


@pytest.mark.parametrize("weights", [{"charbonnier": 1}, {"mse": 3, "l1": 0.5}, MIXED_WEIGHTS])
def test_gradients_match_pytorch(program, tmp_path, run_directory, weights):
    problem = Problem(tmp_path, weights)
    program("--config=lodopab.yaml", settings=problem.settings)
    problem.assert_run_matches(run_directory)


def test_ssim_matches_scikit_image(program, tmp_path, run_directory):
    problem = Problem(tmp_path, {"ssim": 1})
    program("--config=lodopab.yaml", settings=problem.settings)
    problem.assert_run_matches(run_directory)
    pairs = zip(problem.outputs.detach().numpy(), problem.targets.numpy(), strict=True)
    ssim = np.mean([structural_similarity(*pair, data_range=1, channel_axis=0) for pair in pairs])
    assert read_metrics(run_directory)[0]["train_loss"] == pytest.approx(1 - ssim, rel=1e-5)


@needs_mpi
def test_gradients_of_two_ranks_match_pytorch(program, tmp_path, run_directory):
    problem = Problem(tmp_path, MIXED_WEIGHTS)
    MpiJob(program, 2, "--config=lodopab.yaml", settings=problem.settings).wait_for_exit()
    problem.assert_run_matches(run_directory)


def test_ssim_rejects_patches_smaller_than_its_window(program):
    settings = {"train.loss": "ssim", "data.patch": 6}
    result = program("plan", "--config=lodopab.yaml", settings=settings, status=2)
    assert "at least 7 x 7 pixels, but they are 6 x 6" in result.stderr
