"""Summarizes everything in a module that a trace can depend on, to detect stale traces."""

import random
import sys
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn

HOOK_NAMES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
BASE_ATTRIBUTE_NAMES = frozenset(vars(nn.Module())) - {"training"}
MAX_CONTAINER_LENGTH = 256  # of a container whose elements are compared


def summarize_value(value: Any, depth: int = 3) -> Hashable:
    if value is None or isinstance(value, int | float | str):
        return value if value == value else "nan"
    if isinstance(value, Tensor):
        return id(value), None if value.is_inference() else value._version
    if depth > 0 and isinstance(value, dict | list | tuple | set):
        if len(value) > MAX_CONTAINER_LENGTH:
            return id(value), len(value)
        elements = value.values() if isinstance(value, dict) else value
        return tuple([summarize_value(element, depth - 1) for element in elements])
    if depth > 0 and hasattr(value, "__dict__") and not callable(value):
        return id(value), summarize_value(vars(value), depth - 1)
    try:
        hash(value)
    except TypeError:
        return id(value)
    return id(value), value  # the reference prevents the reuse of the ID


def summarize_attributes(module: nn.Module) -> dict[str, Hashable]:
    attributes = vars(module).items()
    return {
        name: summarize_value(value)
        for name, value in attributes
        if name not in BASE_ATTRIBUTE_NAMES
    }


class AttributeSnapshot:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.attributes = dict(vars(module))
        self.summary = summarize_attributes(module)

    def restore_module(self) -> list[str]:
        """Undo assignments to the attributes, and return the names of the modified ones."""
        changes = summarize_attributes(self.module).items() - self.summary.items()
        for name, _ in changes:
            del vars(self.module)[name]
        vars(self.module).update(self.attributes)
        return [f"{type(self.module).__name__}.{name}" for name, _ in changes]


def has_hooks(module: nn.Module) -> bool:
    """Whether calling `module` runs a hook of its own or a global one."""
    return any(
        getattr(module, name) or getattr(nn.modules.module, f"_global{name}") for name in HOOK_NAMES
    )


def list_local_tensors(module: nn.Module) -> list[Tensor]:
    tensors = (*module._parameters.values(), *module._buffers.values())
    return [tensor for tensor in tensors if tensor is not None]


def summarize_module(root: nn.Module) -> tuple[Hashable, list[Tensor]]:
    """Return a key that changes with the module's structure or attributes, and its tensors."""
    key: list[Any] = []
    tensors = []
    for module in root.modules():
        tensors += list_local_tensors(module)
        key += [type(module), has_hooks(module), *map(id, module._modules.values())]
        key += summarize_attributes(module).items()
    return (*key, *((id(tensor), tensor.shape) for tensor in tensors)), tensors


def get_random_state() -> object:
    """The state of the global generators of Python, PyTorch and NumPy on the host."""
    numpy_random = sys.modules.get("numpy.random")
    numpy_state = numpy_random and numpy_random.get_state()
    return (
        random.getstate(),
        torch.get_rng_state().tolist(),
        numpy_state and (numpy_state[1].tobytes(), *numpy_state[2:]),
    )
