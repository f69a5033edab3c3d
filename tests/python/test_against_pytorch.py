"""Gradients, optimizers and saved weights of the program, compared with PyTorch's."""

import math

import h5py
import numpy as np
import pytest
import torch
from conftest import IMAGE_SIZE, write_dataset
from runs import get_checkpoint_path, read_manifest, read_metrics, read_training_state
from safetensors.torch import load_file, save_file
from skimage.metrics import peak_signal_noise_ratio
from torch import nn
from torch_peer import DilatedNet

SEED = 7
CPU_SETTINGS = {"device": "cpu", "precision": "fp32", "data.augment": "false", "seed": SEED}


def compute_patch_origin(sample_index, patch_size):
    """Reproduce the sampler's crop in epoch 0. Mid-epoch checkpoints depend on this sequence."""
    state, mask = 0, 2**64 - 1

    def sample_splitmix64():
        nonlocal state
        bits = state = (state + 0x9E3779B97F4A7C15) & mask
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & mask
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & mask
        return bits ^ bits >> 31

    for seed_component in (SEED, 2, 0, sample_index):
        state = sample_splitmix64() ^ seed_component
    origin_count = IMAGE_SIZE - patch_size + 1
    return sample_splitmix64() % origin_count, sample_splitmix64() % origin_count


@pytest.fixture(scope="module")
def single_slice_dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("single-slice"), train=1, validation=1)


def load_split(program, dataset_directory, split, tmp_path):
    """Return the inputs and targets of `split` as float64 [slices, 1, height, width]."""
    inputs_path = tmp_path / f"{split}.hdf5"
    program("reconstruct", dataset_directory / f"observation_{split}_000.hdf5", inputs_path)
    with (
        h5py.File(inputs_path) as inputs_file,
        h5py.File(dataset_directory / f"ground_truth_{split}_000.hdf5") as targets_file,
    ):
        slice_count = len(inputs_file["data"])
        arrays = [file["data"][:slice_count] for file in (inputs_file, targets_file)]
    return [torch.from_numpy(array).double()[:, None] for array in arrays]


def compute_relative_error(actual, expected):
    return float((torch.as_tensor(actual).double() - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    ("model_name", "is_frozen"), [("dilated", False), ("dilated-classic", False), ("dilated", True)]
)
def test_gradients_and_buffers_match_pytorch(
    program, single_slice_dataset, tmp_path, run_directory, model_name, is_frozen
):
    torch.manual_seed(0)
    network = DilatedNet(classic=model_name == "dilated-classic")
    nn.init.constant_(network.conv2[0].bias, 0.5)  # a positive input for the classic final ReLU
    if is_frozen:
        network(torch.rand(2, 1, 40, 40))  # changes the running statistics from 0 and 1
        network.eval()
    save_file(network.state_dict(), tmp_path / "initial.safetensors")
    patch_size, batch_size = 40, 2
    settings = CPU_SETTINGS | {
        "data.path": single_slice_dataset,
        "data.patch": patch_size,
        "data.patches_per_slice": batch_size,
        "model": f"{{name: {model_name}, weights: initial.safetensors, standardize: false}}",
        "model.freeze_batch_norm": str(is_frozen).lower(),
        "train": f"{{epochs: 1, batch_size: {batch_size}}}",
        "optimizer": "{switch_at: 0, clip: null}",
        "output": "run",
    }
    program("--config", "lodopab.yaml", settings=settings)

    origins = [compute_patch_origin(index, patch_size) for index in range(batch_size)]
    inputs, targets = (
        torch.cat([images[..., y : y + patch_size, x : x + patch_size] for y, x in origins])
        for images in load_split(program, single_slice_dataset, "train", tmp_path)
    )
    loss = nn.functional.mse_loss(network.double()(inputs), targets)
    loss.backward()
    assert read_metrics(run_directory)[0]["train_loss"] == pytest.approx(loss.item(), rel=1e-4)

    checkpoint_directory = get_checkpoint_path(run_directory)
    # After one step, SGD's momentum buffer equals the gradient.
    gradients = read_training_state(checkpoint_directory, "sgd.momentum/")
    assert gradients.keys() == dict(network.named_parameters()).keys()
    for name, parameter in network.named_parameters():
        precedes_batch_norm = name.startswith("dil") and name.endswith("0.bias")
        if precedes_batch_norm and not is_frozen:
            assert np.abs(gradients[name]).max() < 1e-6
        else:
            assert compute_relative_error(gradients[name], parameter.grad) < 1e-2, name
    saved_tensors = load_file(checkpoint_directory / "model.safetensors")
    for name, buffer in network.named_buffers():
        assert compute_relative_error(saved_tensors[name], buffer.double()) < 1e-4, name


def test_standardized_run_saves_weights_for_raw_values(
    program, single_slice_dataset, tmp_path, run_directory
):
    settings = CPU_SETTINGS | {
        "data": f"{{path: {single_slice_dataset}, patch: 24, patches_per_slice: 40}}",
        "train": "{epochs: 1, batch_size: 2}",
        "optimizer.switch_at": 1,
        "output": "run",
    }
    program("--config", "lodopab.yaml", settings=settings)
    network = DilatedNet(classic=False).eval()
    network.load_state_dict(load_file(get_checkpoint_path(run_directory) / "model.safetensors"))
    inputs, targets = load_split(program, single_slice_dataset, "validation", tmp_path)
    with torch.no_grad():
        outputs = network(inputs.float()).double()

    def compute_psnr(images):
        data_range = np.ptp(targets.numpy())
        return peak_signal_noise_ratio(targets.numpy(), images.numpy(), data_range=data_range)

    (record,) = read_metrics(run_directory)
    assert abs(record["val_psnr"] - record["input_psnr"]) > 0.01, "val_psnr equals input_psnr"
    assert record["val_psnr"] == pytest.approx(compute_psnr(outputs), abs=1e-4)
    assert record["input_psnr"] == pytest.approx(compute_psnr(inputs), abs=1e-4)


class StandardizedNetwork(nn.Module):
    """Two convolutions with explicit standardization, which the program folds into them."""

    LAYERS = (
        "[{type: conv, name: first, channels: 3, kernel: 3},"
        " {type: conv, name: last, channels: 1, kernel: 3}, {type: add, from: [input, last]}]"
    )

    def __init__(self, mean, stddev, rms_error):
        super().__init__()
        self.first, self.last = nn.Conv2d(1, 3, 3), nn.Conv2d(3, 1, 3, padding=1)
        self.mean, self.stddev, self.rms_error = mean, stddev, rms_error

    def forward(self, inputs):
        standardized = (nn.functional.pad(inputs, (1, 1, 1, 1)) - self.mean) / self.stddev
        return inputs + self.rms_error * self.last(self.first(standardized))


def test_optimizers_match_torch_optim_across_switch(
    program, single_slice_dataset, tmp_path, run_directory
):
    """Each epoch is one step. Its gradient is recovered from the moments and passed to PyTorch."""
    step_count, adam_step_count, learning_rate, weight_decay, max_norm = 11, 6, 0.2, 1e-2, 0.12
    settings = CPU_SETTINGS | {
        "data.path": single_slice_dataset,
        "model.layers": StandardizedNetwork.LAYERS,
        "train.epochs": step_count,
        "optimizer": f"{{switch_at: 0.55, weight_decay: {weight_decay}, clip: {max_norm},"
        f" adam: {{lr: {learning_rate}}}, sgd: {{lr: {learning_rate}}}}}",
        "output": "run",
    }
    program("--config", "lodopab.yaml", settings=settings)
    checkpoint_directories = [
        run_directory / f"checkpoints/epoch-{i + 1:04}" for i in range(step_count)
    ]
    inputs, targets = load_split(program, single_slice_dataset, "train", tmp_path)
    statistics = read_manifest(checkpoint_directories[0])["statistics"]
    expected = torch.stack([inputs.mean(), inputs.std(), (targets - inputs).square().mean().sqrt()])
    assert list(statistics.values()) == pytest.approx(expected.tolist(), rel=1e-4)

    def read_tensors(step_index, prefix):
        arrays = read_training_state(checkpoint_directories[step_index], prefix)
        return {name: torch.from_numpy(array).double() for name, array in arrays.items()}

    network = StandardizedNetwork(*(statistics[key] for key in ("mean", "spread", "error")))
    network.double().load_state_dict(read_tensors(0, "weights/"))
    adam = torch.optim.Adam(network.parameters(), weight_decay=weight_decay)
    sgd = torch.optim.SGD(network.parameters(), momentum=0.9, weight_decay=weight_decay)
    for name, parameter in network.named_parameters():
        adam.state[parameter] = {
            "step": torch.tensor(1.0),
            "exp_avg": read_tensors(0, "adam.mean/")[name],
            "exp_avg_sq": read_tensors(0, "adam.square/")[name],
        }

    gradient_norms = []
    for step_index in range(1, step_count):
        optimizer, moment_prefix, gradient_weight = (
            (adam, "adam.mean/", 0.1) if step_index < adam_step_count else (sgd, "sgd.momentum/", 1)
        )
        network.zero_grad()
        (nn.functional.mse_loss(network(inputs), targets) / network.rms_error**2).backward()
        gradient_norms.append(nn.utils.clip_grad_norm_(network.parameters(), max_norm))
        previous_moments = read_tensors(step_index - 1, moment_prefix)
        current_moments = read_tensors(step_index, moment_prefix)
        for name, parameter in network.named_parameters():
            gradient = (current_moments[name] - 0.9 * previous_moments[name]) / gradient_weight
            gradient -= weight_decay * parameter.detach()
            assert (gradient - parameter.grad).norm() < 1e-4 * max_norm, (step_index, name)
            parameter.grad = gradient

        warmup_factor = (step_index + 1) / 20  # the minimum warmup has 20 steps
        decay_factor = 0.02 + 0.98 * (1 + math.cos(math.pi * step_index / step_count)) / 2
        optimizer.param_groups[0]["lr"] = learning_rate * warmup_factor * decay_factor
        optimizer.step()
        saved_weights = read_tensors(step_index, "weights/")
        for name, parameter in network.named_parameters():
            assert compute_relative_error(saved_weights[name], parameter.detach()) < 1e-5, name
    assert min(gradient_norms) < max_norm < max(gradient_norms), (
        "expected clipped and unclipped steps"
    )
