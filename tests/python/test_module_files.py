"""load_model, save_model and export_onnx agree with the program; the package's entry points."""

import json
import os
import re
import runpy
import subprocess
import sys

import numpy as np
import published_networks
import pytest
import torch
from array_runs import ZERO_LEARNING_RATE, generate_pairs, get_weights_path, write_array_run
from conftest import PROGRAM, ROOT, Program
from module_checks import Lambda, assert_close, create_conv, create_smooth_network, denoise_train
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

PRESET_NAMES = sorted(path.stem for path in (ROOT / "configs/networks").glob("*.yaml"))
VALUE_RANGE = (-100, 1900)


def denormalize(images):
    return images * (VALUE_RANGE[1] - VALUE_RANGE[0]) + VALUE_RANGE[0]


def run_apply(program, directory, images, *model_arguments):
    np.save(directory / "images.npy", images)
    program("apply", *model_arguments, "images.npy", "output.npy")
    return torch.from_numpy(np.load(directory / "output.npy"))[:, None]


def write_random_weights(preset_name, directory):
    """Every layer then affects the output, whereas training starts from the identity."""
    torch.manual_seed(0)
    graph = denoise_train._C.read_model_config(ROOT / f"configs/networks/{preset_name}.yaml")
    state = denoise_train.Network(graph).state_dict()
    for tensor in state.values():
        if tensor.ndim == 4:
            tensor *= 2
        elif tensor.ndim == 1:
            tensor += 0.1 * torch.rand_like(tensor)
    *_, last_weight, last_bias = state.values()
    last_weight *= 0.25  # these two keep a ReLU at the output active
    last_bias += 0.5
    save_file(state, directory / "random.safetensors")
    return "random.safetensors"


@pytest.mark.parametrize("preset_name", PRESET_NAMES)
def test_preset_checkpoint_matches_apply_in_pytorch_and_onnx(preset_name, tmp_path, monkeypatch):
    import onnxruntime

    program = Program(tmp_path, tmp_path)
    settings = {
        "model.name": preset_name,
        "data": "{patch: 0, values: -100..1900}",
        "train.epochs": 1,
        "model.weights": write_random_weights(preset_name, tmp_path),
    }
    program(
        *write_array_run(tmp_path, *map(denormalize, generate_pairs())),
        settings=settings | ZERO_LEARNING_RATE,
    )
    checkpoint_path = get_weights_path(tmp_path / "run").parent
    images = generate_pairs(seed=1, slice_count=3, image_size=45)[0][:, :37]
    arguments = ("--checkpoint", checkpoint_path, "--allow-domain-shift")
    stored_output = run_apply(program, tmp_path, denormalize(images), *arguments)

    network = denoise_train.load_model(checkpoint_path)
    low, high = network.value_range
    expected, inputs = (stored_output.double() - low) / (high - low), torch.tensor(images[:, None])
    assert min(expected.std(), (expected - inputs).std()) > 1e-3
    assert network.state_dict().keys() == load_file(checkpoint_path / "model.safetensors").keys()
    assert (network(inputs) - expected).abs().max() < 1e-4
    assert (denoise_train.compile(network)(inputs) - expected).abs().max() < 1e-4

    onnx_path = tmp_path / "model.onnx"
    monkeypatch.setattr(sys, "argv", ["", "export", str(checkpoint_path), str(onnx_path)])
    runpy.run_module("denoise_train", run_name="__main__")
    session = onnxruntime.InferenceSession(onnx_path)
    assert np.abs(session.run(None, {"images": inputs.numpy()})[0] - expected.numpy()).max() < 1e-4
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["value_range"]) == list(VALUE_RANGE)


def test_other_layer_types_export_to_onnx_with_dynamic_size(tmp_path):
    import onnxruntime

    network = nn.Sequential(
        *(nn.PixelUnshuffle(2), create_conv(12, 8, padding_mode="reflect"), nn.GroupNorm(2, 8)),
        *(nn.GELU(), nn.MaxPool2d(3, 2, ceil_mode=True), nn.ConvTranspose2d(8, 8, 3, 2, 1, 1)),
        *(nn.InstanceNorm2d(8), nn.PReLU(), nn.AvgPool2d(2), nn.Upsample(None, 2, "bicubic")),
        *(nn.PixelShuffle(2), create_conv(2, 3, padding_mode="circular"), nn.SiLU()),
        Lambda(lambda _, x: x - x[:, :1].sigmoid() * (1 - x)),
    )
    denoise_train.save_model(network, tmp_path)
    denoise_train.export_onnx(tmp_path, tmp_path / "model.onnx")
    images = torch.rand(1, 3, 20, 28)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_close(torch.tensor(session.run(None, {"images": images.numpy()})[0]), network(images))


def test_run_directory_loads_best_checkpoint_with_hounsfield_mapping(tmp_path):
    pairs = (2000 * images - 1000 for images in generate_pairs())
    Program(tmp_path, tmp_path)(*write_array_run(tmp_path, *pairs), settings={"data.values": "hu"})
    checkpoints_directory = tmp_path / "run/checkpoints"
    best_path = checkpoints_directory / (checkpoints_directory / "best").read_text().strip()
    network = denoise_train.load_model(tmp_path / "run")
    torch.testing.assert_close(network.state_dict(), load_file(best_path / "model.safetensors"))
    assert network.value_range == pytest.approx((-1001, 3071), abs=0.1)
    assert (network.units, network.is_clipped, network.training) == ("hu", True, False)
    with (best_path / "model.safetensors").open("ab") as file:
        file.write(b"0")
    with pytest.raises(ValueError, match="does not match its checksum"):
        denoise_train.load_model(best_path)
    with pytest.raises(ValueError, match="missing is not a directory"):
        denoise_train.load_model(tmp_path / "missing")


def test_adjacent_slice_checkpoint_matches_apply(tmp_path):
    program = Program(tmp_path, tmp_path)
    settings = {"model.name": "dilated-small", "data": "{adjacent_slice_count: 1, check_pairs: no}"}
    program(*write_array_run(tmp_path, *generate_pairs()), settings=settings)
    checkpoint_path = get_weights_path(tmp_path / "run").parent
    images = generate_pairs(seed=1, slice_count=3)[0]
    arguments = ("--checkpoint", checkpoint_path, "--allow-domain-shift")
    expected = run_apply(program, tmp_path, images, *arguments)[1:2]
    network = denoise_train.load_model(checkpoint_path)
    assert (network.adjacent_slice_count, network.input_channel_count) == (1, 3)
    middle_slice = torch.tensor(images[None, 1:2])
    assert_close(network(torch.tensor(images[None])) - middle_slice, expected - middle_slice, 1e-3)


def test_format_1_checkpoint_loads():
    directory = ROOT / "tests/python/fixtures/format-1"
    state = denoise_train.load_model(directory).state_dict()
    torch.testing.assert_close(state, load_file(directory / "model.safetensors"))


def test_saved_unet_runs_in_program_and_keeps_its_keys(tmp_path):
    network = published_networks.UNet().eval()
    denoise_train.save_model(network, tmp_path / "mine")
    assert load_file(tmp_path / "mine/model.safetensors").keys() == network.state_dict().keys()
    images = generate_pairs(slice_count=2)[0]
    program = Program(tmp_path, tmp_path)
    output = run_apply(program, tmp_path, images, "--config", "mine/config.yaml")
    assert_close(output, network.double()(torch.tensor(images[:, None]).double()))


def test_save_rejects_layers_that_depend_on_size_and_run_directory(tmp_path):
    def pad_odd_width(self, x):
        width = x.shape[3]
        return self.conv(functional.pad(x, (0, width % 2, 0, 0), "reflect"))[..., :width]

    with pytest.raises(denoise_train.UnsupportedOperationError, match="pass input_shape"):
        denoise_train.save_model(Lambda(pad_odd_width, conv=create_conv()), tmp_path)
    (tmp_path / "checkpoints").mkdir()
    with pytest.raises(FileExistsError, match="belongs to a training run"):
        denoise_train.save_model(create_smooth_network(), tmp_path)


def test_layer_names_may_be_prefixes_or_attributes(tmp_path):
    network = nn.Sequential()
    for name in ("first", "middle", "last"):
        network.add_module(name, create_conv())
    denoise_train.save_model(network, tmp_path)
    # The names have the original lengths, which the header of the weights file stores.
    for path in tmp_path.iterdir():
        path.write_bytes(
            path.read_bytes().replace(b"first", b"train").replace(b"middle", b"last.0")
        )
    images = torch.rand(1, 4, 8, 8)
    torch.testing.assert_close(denoise_train.load_model(tmp_path)(images), network(images))


def test_example_improves_psnr(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--steps", "30"])
    runpy.run_path(str(ROOT / "examples/train_within_budget.py"), run_name="__main__")
    input_psnr, output_psnr = map(float, re.findall(r"([\d.]+) dB", capsys.readouterr().out))
    assert output_psnr > input_psnr + 3


def test_import_under_other_pytorch_version_is_rejected(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.9.1+cpu'")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{PROGRAM.parent / 'python'}"}
    command = [sys.executable, "-c", "import denoise_train"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert re.search(
        r"ImportError: .* built for torch 2\..*has torch 2\.9\.1; rebuild", result.stderr
    )
