"""export_onnx: a checkpoint as an ONNX model, by PyTorch's exporter."""

import importlib.util
import json
import os
from pathlib import Path

import torch

from .model_files import accepts_extent, read_model

METADATA_NAMES = ("value_range", "is_clipped", "units", "orientation", "adjacent_slice_count")


def export_onnx(path: str | os.PathLike[str], onnx_path: str | os.PathLike[str]) -> None:
    """Export the model that load_model(path) returns, with dynamic batch size, height and width.

    The input is named "images" and the output "denoised". The metadata contains the attributes of
    the Network that describe its values, as JSON. Requires the packages onnx and onnxscript.
    """
    if not importlib.util.find_spec("onnxscript"):
        raise ImportError("export_onnx requires onnxscript; run `pip install onnx onnxscript`")
    network, graph = read_model(Path(path).expanduser())
    # The exporter would treat a length of 1, or two equal lengths, as a constraint.
    extents = ((2 * step, 3 * step) for step in (64, 96, 192, 512))
    extent = next((extent for extent in extents if accepts_extent(graph, *extent)), None)
    if extent is None:
        raise ValueError(f"{path}: the network accepts only specific image sizes, expected any")
    program = torch.onnx.export(
        network,
        (torch.zeros(2, network.input_channel_count, *extent),),
        input_names=["images"],
        output_names=["denoised"],
        dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
        dynamo=True,
        verbose=False,
    )
    program.model.metadata_props.update(
        {name: json.dumps(getattr(network, name)) for name in METADATA_NAMES}
    )
    program.save(Path(onnx_path).expanduser(), external_data=False)
