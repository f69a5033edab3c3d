"""A list of layers as a plain PyTorch module."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import _C


class Reduce(nn.Module):
    """Combines its inputs from left to right with a binary operator."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(self.function, inputs)

    def extra_repr(self) -> str:
        return self.function.__name__


class Concat(nn.Module):
    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.cat(inputs, 1)


class CenterCrop(nn.Module):
    """Crops the first input to the minimum height and width of all inputs."""

    def forward(self, images: Tensor, *references: Tensor) -> Tensor:
        margins = []
        for axis in (3, 2):
            lengths = [tensor.shape[axis] for tensor in (images, *references)]
            excess = lengths[0] - functools.reduce(torch.sym_min, lengths)
            margins += [-(excess // 2), excess // 2 - excess]
        # torch.export cannot infer the size of a slice with these bounds.
        return functional.pad(images, margins)


class Scale(nn.Module):
    def __init__(self, factor: float, offset: float) -> None:
        super().__init__()
        self.factor, self.offset = factor, offset

    def forward(self, images: Tensor) -> Tensor:
        return images * self.factor + self.offset


class Narrow(nn.Module):
    def __init__(self, start: int, length: int) -> None:
        super().__init__()
        self.start, self.length = start, length

    def forward(self, images: Tensor) -> Tensor:
        return images.narrow(1, self.start, self.length)


class Pad(nn.Module):
    def __init__(self, padding: list[int], mode: str, value: float) -> None:
        super().__init__()
        self.padding, self.mode = padding, mode
        self.value = value if mode == "constant" else None

    def forward(self, images: Tensor) -> Tensor:
        return functional.pad(images, self.padding, self.mode, self.value)


def create_upsample(factor: int, mode: str, align_corners: bool) -> nn.Module:
    return nn.Upsample(None, factor, mode, None if mode == "nearest" else align_corners)


# Each factory takes the layer's keys, of which those in KEY_NAMES are renamed for torch.nn.
LAYER_FACTORIES: dict[str, Callable[..., nn.Module]] = {
    "add": functools.partial(Reduce, operator.add),
    "avg_pool": nn.AvgPool2d,
    "batch_norm": nn.BatchNorm2d,
    "concat": Concat,
    "conv": nn.Conv2d,
    "conv_transpose": nn.ConvTranspose2d,
    "crop": CenterCrop,
    "gelu": nn.GELU,
    "group_norm": nn.GroupNorm,
    "instance_norm": nn.InstanceNorm2d,
    "leaky_relu": nn.LeakyReLU,
    "max_pool": nn.MaxPool2d,
    "multiply": functools.partial(Reduce, operator.mul),
    "narrow": Narrow,
    "pad": Pad,
    "pixel_shuffle": lambda factor: nn.PixelShuffle(factor),
    "pixel_unshuffle": lambda factor: nn.PixelUnshuffle(factor),
    "prelu": nn.PReLU,
    "relu": nn.ReLU,
    "scale": Scale,
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "subtract": functools.partial(Reduce, operator.sub),
    "tanh": nn.Tanh,
    "upsample": create_upsample,
}
KEY_NAMES = {"channels": "out_channels", "kernel": "kernel_size", "slope": "negative_slope"}
INPUT_CHANNEL_ARGUMENTS = {
    "batch_norm": "num_features",
    "conv": "in_channels",
    "conv_transpose": "in_channels",
    "group_norm": "num_channels",
    "instance_norm": "num_features",
}


def create_layer_module(layer: dict[str, Any], input_channel_count: int) -> nn.Module:
    arguments = {
        KEY_NAMES.get(key, key): value
        for key, value in layer.items()
        if key not in ("type", "name", "from")
    }
    if argument_name := INPUT_CHANNEL_ARGUMENTS.get(layer["type"]):
        arguments[argument_name] = input_channel_count
    return LAYER_FACTORIES[layer["type"]](**arguments)


class Network(nn.Module):
    """A network of denoise-train. Its state_dict has the keys of model.safetensors.

    It maps normalized images, batch x channels x height x width, to normalized images.

    Attributes:
        value_range: The stored values that are normalized to 0 and 1; None if unknown.
        is_clipped: Whether training clipped the normalized values to [0, 1].
        units: Of the stored values: "hu", "attenuation" or "unknown".
        orientation: "dicom_transposed": DICOM pixel arrays are transposed, other arrays are not.
        adjacent_slice_count: The slices on each side that are additional input channels.
        settings: The settings of the training run, by config key.
    """

    def __init__(self, graph: _C.Graph) -> None:
        super().__init__()
        layers = graph.list_layers()
        names = ["input", *(layer["name"] for layer in layers)]
        channel_counts = dict(zip(names, graph.list_channel_counts(), strict=True))
        self.input_channel_count = channel_counts["input"]
        self.value_range: tuple[float, float] | None = None
        self.is_clipped = False
        self.units = "unknown"
        self.orientation = "dicom_transposed"
        self.adjacent_slice_count = 0
        self.settings: dict[str, Any] = {}
        self.input_names = {layer["name"]: tuple(layer["from"]) for layer in layers}
        for layer in layers:
            module = create_layer_module(layer, channel_counts[layer["from"][0]])
            *parent_names, name = layer["name"].split(".")
            # Unlike add_module, `_modules` accepts the names of attributes, such as "training".
            children = self._modules
            for parent_name in parent_names:
                children = children.setdefault(parent_name, nn.Module())._modules
            if name in children:  # a container for layers whose names extend this one
                module._modules.update(children[name]._modules)
            children[name] = module

    def get_layer(self, name: str) -> nn.Module:
        return functools.reduce(lambda parent, key: parent._modules[key], name.split("."), self)

    def forward(self, images: Tensor) -> Tensor:
        last_consumers = {
            source: name for name, sources in self.input_names.items() for source in sources
        }
        outputs = {"input": images}
        for name, sources in self.input_names.items():
            images = outputs[name] = self.get_layer(name)(*(outputs[source] for source in sources))
            for source in sources:
                if last_consumers[source] == name:
                    outputs.pop(source, None)
        return images
