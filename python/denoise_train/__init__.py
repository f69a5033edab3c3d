"""Trains PyTorch image networks within a memory budget, and loads denoise-train's checkpoints."""

from . import version_check  # noqa: F401  (raises ImportError before the extension is loaded)
from .compiled_module import compile
from .layer_graph import UnsupportedOperationError
from .model_files import load_model, save_model
from .network import Network
from .onnx_export import export_onnx

__all__ = [
    "Network",
    "UnsupportedOperationError",
    "compile",
    "export_onnx",
    "load_model",
    "save_model",
]
