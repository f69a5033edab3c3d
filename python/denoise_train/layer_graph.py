"""The layers that a trace records, and their conversion to the engine's graph."""

import itertools
import json
import re
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from . import _C


class UnsupportedOperationError(NotImplementedError):
    """A module does something that the engine cannot reproduce exactly."""


@dataclass(eq=False)
class Layer:
    """One entry of `model.layers`, with the module's tensors that it uses."""

    type_name: str
    inputs: list["Layer"] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)  # by suffix, such as "weight"
    location: str = ""  # the operation and its source line, for error messages
    updates_statistics: bool = False  # a BatchNorm in training mode


@dataclass(frozen=True)
class Trace:
    """A module's forward pass for one input shape and one state of its attributes."""

    graph: _C.Graph
    layers_text: str
    tensors: dict[str, Tensor]  # by their names in `graph`; a shared tensor has several
    parameter_names: list[str]
    frozen_norm_names: set[str]
    updates_statistics: bool
    scalar_buffers: list[tuple[Tensor, float]]  # with the values that are constants in `graph`

    def is_stale(self) -> bool:
        return any(tensor.item() != value for tensor, value in self.scalar_buffers)


def remove_unused_layers(layers: list[Layer], output: Layer) -> list[Layer]:
    used_layers = {output}
    for layer in reversed(layers):
        if layer in used_layers:
            used_layers.update(layer.inputs)
        elif layer.updates_statistics:
            raise UnsupportedOperationError(
                f"{layer.location}: it updates running statistics, but its result is unused"
            )
    return [layer for layer in layers if layer in used_layers]


def assign_names(layers: list[Layer], module_paths: dict[int, str]) -> dict[Layer, str]:
    """Name each layer after the module that owns its tensors, so that state_dict keys persist.

    `module_paths` maps the ID of a tensor to the path of its module. `layers[0]` is the input.
    """
    names = {layers[0]: "input"}
    used_names = {"input"}
    for index, layer in sorted(enumerate(layers[1:], 1), key=lambda item: not item[1].tensors):
        paths = [module_paths[id(tensor)] for tensor in layer.tensors.values()]
        stem = next(filter(None, paths), f"{layer.type_name}_{index}")
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        names[layer] = next(name for name in candidates if name not in used_names)
        used_names.add(names[layer])
    return names


def build_trace(
    layers: list[Layer],
    module_paths: dict[int, str],
    channel_count: int,
    scalar_buffers: list[tuple[Tensor, float]],
) -> Trace:
    """`layers` starts with the input and ends with the output."""
    names = assign_names(layers, module_paths)
    lines = [
        json.dumps(
            {"type": layer.type_name, "name": names[layer]}
            | {"from": [names[source] for source in layer.inputs]}
            | layer.attributes,
            ensure_ascii=False,
        )
        for layer in layers[1:]
    ]
    # Line 1 is the list itself, and line n + 1 is `layers[n]`.
    layers_text = "[\n" + ",\n".join(lines) + "]"
    try:
        graph = _C.Graph(layers_text, "line", channel_count)
    except _C.InputError as error:
        match = re.fullmatch(r"line:(\d+): (.*)", str(error), re.DOTALL)
        line_number, message = match.groups() if match else ("1", str(error))
        location = layers[int(line_number) - 1].location
        raise UnsupportedOperationError(f"{location}: {message}") from None
    norm_layers = [layer for layer in layers if layer.type_name == "batch_norm"]
    tensors = {
        f"{names[layer]}.{suffix}": tensor
        for layer in layers
        for suffix, tensor in layer.tensors.items()
    }
    return Trace(
        graph,
        layers_text,
        tensors,
        parameter_names=[name for name in tensors if name.endswith((".weight", ".bias"))],
        frozen_norm_names={names[layer] for layer in norm_layers if not layer.updates_statistics},
        updates_statistics=any(layer.updates_statistics for layer in norm_layers),
        scalar_buffers=scalar_buffers,
    )
