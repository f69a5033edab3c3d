"""Raises ImportError unless the extension was built for this PyTorch, whose C++ ABI is unstable."""

import torch

from ._build_info import CUDA_VERSION, TORCH_VERSION


def check_version(library_name: str, actual_version: str, expected_version: str) -> None:
    if actual_version != expected_version:
        raise ImportError(
            f"denoise_train was built for {library_name} {expected_version}, but the installed "
            f"PyTorch has {library_name} {actual_version}; rebuild it with "
            "`pip install --force-reinstall --no-deps --no-cache-dir SOURCE`"
        )


check_version("torch", torch.__version__.partition("+")[0], TORCH_VERSION.partition("+")[0])
if CUDA_VERSION:
    check_version("CUDA", (torch.version.cuda or "none").partition(".")[0], CUDA_VERSION)
