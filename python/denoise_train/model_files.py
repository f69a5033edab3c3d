"""load_model and save_model: conversions between modules and the command line's files."""

import json
import os
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load
from torch import nn

from . import _C
from .compiled_module import get_original_module
from .layer_graph import Trace, UnsupportedOperationError
from .network import Network
from .state_dicts import write_weights
from .tracer import LayerTracer, probe_module

CONFIG_FILE = "config.yaml"
WEIGHTS_FILE = "model.safetensors"


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    return load(path.read_bytes())  # not mapped, because a running trainer may delete the file


def create_network(graph: _C.Graph, weights: dict[str, torch.Tensor]) -> Network:
    with torch.random.fork_rng(devices=[]):  # loading must not advance the caller's generator
        network = Network(graph)
    network.load_state_dict(weights)
    return network.eval()


def read_model(path: Path) -> tuple[Network, _C.Graph]:
    if (path / WEIGHTS_FILE).exists() and (path / CONFIG_FILE).exists():
        graph = _C.read_model_config(path / CONFIG_FILE)
        return create_network(graph, read_weights(path / WEIGHTS_FILE)), graph
    checkpoint = _C.read_checkpoint(path, read_weights)
    settings = json.loads(checkpoint["settings_json"])
    adjacent_slice_count = settings.get("data.adjacent_slice_count", 0)
    channel_count = settings.get("model.input_channel_count", "auto")
    if channel_count == "auto":
        channel_count = 2 * adjacent_slice_count + 1
    graph = _C.Graph(settings["model.layers"], f"{path}: model.layers", channel_count)
    network = create_network(graph, checkpoint["weights"])
    network.value_range = checkpoint["value_range"]
    network.is_clipped = checkpoint["is_clipped"]
    network.units = checkpoint["units"]
    network.adjacent_slice_count = adjacent_slice_count
    network.settings = settings
    if settings.get("inference.flips"):
        warnings.warn(
            f"{path} has `inference.flips: true`, so `apply` averages this network's outputs over "
            "8 flips and rotations",
            stacklevel=3,
        )
    return network, graph


def load_model(path: str | os.PathLike[str]) -> Network:
    """Return a model as a plain module on the CPU, in evaluation mode.

    `path` is a checkpoint directory, a run directory, whose best checkpoint is selected as in
    `denoise-train apply`, or a directory from save_model. Raises ValueError for any other path, and
    for a corrupt checkpoint.
    """
    return read_model(Path(path).expanduser())[0]


def accepts_extent(graph: _C.Graph, height: int, width: int) -> bool:
    try:
        graph.check_extent(height, width)
    except _C.InputError:
        return False
    return True


def check_other_sizes(module: nn.Module, trace: Trace, shape: Sequence[int]) -> None:
    """A config has one list of layers, so it must reject each size for which they would differ."""
    batch_size, channel_count, height, width = shape
    extents = [(height + step, width + step) for step in range(1, 33)]
    for extent in [*extents, (height // 2, width), (2 * height, 2 * width)]:
        if not accepts_extent(trace.graph, *extent):
            continue
        try:
            other_trace = LayerTracer(module, (batch_size, channel_count, *extent)).trace_layers()
        except (AssertionError, RuntimeError, ValueError):
            continue  # the module has no result to differ from
        if other_trace.layers_text != trace.layers_text:
            raise UnsupportedOperationError(
                f"{type(module).__name__} has different layers for {height} x {width} and for "
                f"{extent[0]} x {extent[1]} pixels; pass input_shape to save those of one size"
            )


def save_model(
    module: nn.Module,
    directory: str | os.PathLike[str],
    *,
    input_shape: Sequence[int] | None = None,
) -> None:
    """Write config.yaml and model.safetensors to `directory`, for `denoise-train --config`.

    `module` has the requirements of compile(). If its layers depend on the image size, the config
    has those for `input_shape`. Without it, the config rejects the sizes that need other layers.
    """
    directory = Path(directory).expanduser()
    if any((directory / name).exists() for name in ("checkpoint.json", "checkpoints")):
        raise FileExistsError(f"{directory} belongs to a training run, expected another directory")
    module = get_original_module(module)
    tracer, trace = probe_module(module, input_shape)
    if input_shape is None and tracer.is_size_dependent:
        check_other_sizes(module, trace, tracer.input_shape)
    if len(set(map(id, trace.tensors.values()))) < len(trace.tensors):
        warnings.warn("shared weights are saved as copies, which train separately", stacklevel=2)
    directory.mkdir(parents=True, exist_ok=True)
    weights = {
        name: tensor.float() if tensor.is_floating_point() else tensor
        for name, tensor in trace.tensors.items()
    }
    write_weights(weights, directory / WEIGHTS_FILE)
    lines = [f"weights: {WEIGHTS_FILE}", "layers:", trace.graph.format_layers()]
    if (channel_count := tracer.input_shape[1]) != 1:
        lines.insert(0, f"input_channel_count: {channel_count}")
    model_section = textwrap.indent("\n".join(lines), "  ")
    (directory / CONFIG_FILE).write_text(
        f"model:\n{model_section}\n",
        encoding="utf-8",
    )
