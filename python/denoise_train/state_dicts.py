"""Reads and writes state_dict files.

scripts/convert_weights.py imports this file by itself, so it must not import the extension.
"""

import os
import re
import zipfile
from collections import OrderedDict
from fnmatch import fnmatchcase
from pathlib import Path

import torch
from safetensors.torch import save_file

# The prefixes that DataParallel and torch.compile add to each tensor name.
WRAPPER_PREFIX_PATTERN = re.compile(r"^(module\.|_orig_mod\.)+")

# The metadata types to skip in a legacy file, whose globals PyTorch cannot list.
LEGACY_METADATA_TYPES = (
    "argparse.Namespace",
    "numpy._core.multiarray.scalar",
    "numpy.core.multiarray.scalar",
    "numpy.dtype",
    "pathlib.PosixPath",
)


class SkippedObject:
    """Placeholder for an object of any class, so that the code of that class never runs."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class SkippedMapping:
    """Placeholder for a dict subclass: PyTorch's unpickler sets items only on built-in types."""

    def __new__(cls, *_: object) -> OrderedDict[object, object]:  # type: ignore[misc]
        return OrderedDict()


def load_checkpoint(path: Path) -> object:
    """Load the tensors and plain containers, with a placeholder for every other object."""
    type_names = list(LEGACY_METADATA_TYPES)
    if zipfile.is_zipfile(path):
        type_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals(
        [
            (SkippedMapping if name.lower().endswith("dict") else SkippedObject, name)
            for name in type_names
        ]
    ):
        return torch.load(path, "cpu", weights_only=True)


def find_common_prefix(names: list[str]) -> str:
    """Return the module prefix common to all `names`, such as a LightningModule's "model."."""
    parent_modules = [name.split(".")[:-2] for name in names]  # without the layer and the tensor
    common_modules = list(os.path.commonprefix(parent_modules))
    # A layer name must not start with an index: keep the name of a Sequential, as in "dncnn.0".
    while common_modules and any(name.split(".")[len(common_modules)].isdigit() for name in names):
        common_modules.pop()
    return "".join(f"{module}." for module in common_modules)


def is_state_dict(value: object) -> bool:
    return (
        isinstance(value, dict)
        and len(value) > 0
        and all(isinstance(tensor, torch.Tensor) for tensor in value.values())
    )


def find_state_dict(checkpoint: object, key: str | None) -> dict[str, torch.Tensor]:
    """Return `checkpoint[key]`; without `key`, `checkpoint` itself or its only state_dict."""
    not_found_message = "found no state_dict; save model.state_dict() instead"
    if not isinstance(checkpoint, dict):
        raise ValueError(not_found_message)
    if key is None and is_state_dict(checkpoint):
        return checkpoint
    state_dict_keys = [name for name, value in checkpoint.items() if is_state_dict(value)]
    if key is None and len(state_dict_keys) == 1:
        key = state_dict_keys[0]
    if key not in state_dict_keys:
        key_message = f"--key is {key}, expected one of {state_dict_keys}"
        raise ValueError(key_message if state_dict_keys else not_found_message)
    return dict(checkpoint[key])


def convert_transposed_kernels(
    weights: dict[str, torch.Tensor], layer_pattern: str
) -> dict[str, torch.Tensor]:
    """Return the Conv2d kernels equivalent to the matching stride-1 ConvTranspose2d kernels."""
    kernels = {
        name: tensor.transpose(0, 1).flip(2, 3)
        for name, tensor in weights.items()
        if tensor.ndim == 4 and fnmatchcase(name.removesuffix(".weight"), layer_pattern)
    }
    if not kernels:
        raise ValueError(f"--transposed {layer_pattern} matches no convolution")
    return kernels


def write_weights(weights: dict[str, torch.Tensor], path: Path) -> None:
    # safetensors rejects views and tensors with shared storage.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}
    save_file(tensors, path, {"format": "pt"})
