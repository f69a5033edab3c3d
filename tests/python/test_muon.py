"""Muon's updates, compared with torch.optim.Muon and with an SVD reference."""

import pytest
import torch
from runs import assert_same_run, read_training_state

LEARNING_RATE, WEIGHT_DECAY, MOMENTUM, STEP_COUNT = 0.05, 0.1, 0.9, 5

# Maps layer names to (channel_count, kernel_size). Equal shapes are orthogonalized as one batch.
HIDDEN_LAYERS = {"wide_1": (8, 3), "wide_2": (8, 3), "tall": (24, 1)}
LAYERS = [
    "{type: conv, name: first, channels: 8, kernel: 3}",
    *(
        f"{{type: conv, name: {name}, channels: {channel_count}, kernel: {kernel_size}}},"
        " {type: relu}"
        for name, (channel_count, kernel_size) in HIDDEN_LAYERS.items()
    ),
    "{type: conv, name: last, channels: 1, kernel: 3}",
    "{type: add, from: [input, last]}",
]


@pytest.fixture
def train_model(program, tiny_dataset, tmp_path):
    """Trains with one step per epoch, so that every step has a checkpoint."""

    def run_training(output_name, overrides=None):
        settings = {
            "data": f"{{path: {tiny_dataset}, patch: 32}}",
            "model.layers": f"[{', '.join(LAYERS)}]",
            "train": f"{{epochs: {STEP_COUNT}, batch_size: 100}}",
            "optimizer": "{switch_at: 1, schedule: constant, adam: {lr: 0.01},"
            f" muon: {{lr: {LEARNING_RATE}, weight_decay: {WEIGHT_DECAY}}}}}",
            "device": "cpu",
            "output": output_name,
        }
        program("--config", "lodopab.yaml", settings=settings | (overrides or {}))
        return tmp_path / output_name

    return run_training


def read_matrices(run_directory, step, prefix):
    tensors = read_training_state(run_directory / f"checkpoints/epoch-{step:04}", prefix)
    return {
        name.removesuffix(".weight"): torch.from_numpy(tensor).double().flatten(1)
        for name, tensor in tensors.items()
        if name.endswith(".weight")
    }


def compute_reference_update(weight, gradient, momentum):
    """Return Muon's update of `weight`. `momentum` has already been updated with `gradient`."""
    direction = gradient.lerp(momentum, MOMENTUM)
    u, singular_values, vh = torch.linalg.svd(direction / direction.norm(), full_matrices=False)
    for _ in range(5):
        singular_values = (
            3.4445 * singular_values - 4.775 * singular_values**3 + 2.0315 * singular_values**5
        )
    scaled_direction = 0.2 * max(direction.shape) ** 0.5 * u * singular_values @ vh
    return -LEARNING_RATE * (scaled_direction + WEIGHT_DECAY * weight)


def compute_pytorch_update(weight, gradient, previous_momentum):
    parameter = torch.nn.Parameter(weight.clone())
    parameter.grad = gradient
    muon = torch.optim.Muon(
        [parameter], LEARNING_RATE, WEIGHT_DECAY, MOMENTUM, adjust_lr_fn="match_rms_adamw"
    )
    muon.state[parameter]["momentum_buffer"] = previous_momentum.clone()
    muon.step()
    return parameter.detach() - weight


def test_hidden_layer_updates_match_reference_and_pytorch(train_model):
    run_directory = train_model("run")
    for step in range(2, STEP_COUNT + 1):
        old_weights = read_matrices(run_directory, step - 1, "weights/")
        new_weights = read_matrices(run_directory, step, "weights/")
        old_momenta = read_matrices(run_directory, step - 1, "adam.mean/")
        new_momenta = read_matrices(run_directory, step, "adam.mean/")
        for name in HIDDEN_LAYERS:
            gradient = (new_momenta[name] - MOMENTUM * old_momenta[name]) / (1 - MOMENTUM)
            actual = new_weights[name] - old_weights[name]
            expected = compute_reference_update(old_weights[name], gradient, new_momenta[name])
            assert (actual - expected).norm() < 1e-3 * expected.norm(), (step, name)
            # PyTorch orthogonalizes in bf16, which perturbs the small singular values.
            pytorch_update = compute_pytorch_update(old_weights[name], gradient, old_momenta[name])
            tolerance = 1.01 * (expected - pytorch_update).norm()
            assert (actual - pytorch_update).norm() <= tolerance < 0.5 * pytorch_update.norm()


def test_first_and_last_layers_use_adam(train_model):
    run_directories = (train_model("muon"), train_model("adam", {"optimizer.muon.lr": "null"}))
    muon_weights, adam_weights = (read_matrices(path, 1, "weights/") for path in run_directories)
    for name in ("first", "last"):
        assert torch.equal(muon_weights[name], adam_weights[name])
    # The last layer starts at zero, so the other layers have no gradient before step 2.
    muon_weights, adam_weights = (read_matrices(path, 2, "weights/") for path in run_directories)
    assert (muon_weights["wide_1"] - adam_weights["wide_1"]).norm() > 0.01


def test_resume_with_muon_is_bitwise_identical(train_model):
    train_model("resumed", {"train.epochs": 2})
    assert_same_run(train_model("resumed"), train_model("reference"))
