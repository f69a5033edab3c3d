"""scripts/convert_weights.py on typical PyTorch training checkpoints."""

import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import convert_weights
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

WEIGHTS = {"c.weight": torch.arange(9.0).view(1, 1, 3, 3), "c.bias": torch.ones(1)}


class AttributeDict(dict):
    """A dict subclass, like the one in which Lightning stores hyperparameters."""


def create_file():
    Path("created").touch()


class FileCreatingObject:
    def __reduce__(self):
        return create_file, ()


@pytest.fixture
def converter(tmp_path, monkeypatch):
    def run_script(checkpoint, *options, is_zip=True):
        torch.save(checkpoint, "in.pt", _use_new_zipfile_serialization=is_zip)
        monkeypatch.setattr(sys, "argv", ["convert_weights.py", "in.pt", "out.st", *options])
        convert_weights.main()
        return load_file("out.st")

    monkeypatch.chdir(tmp_path)
    return run_script


@pytest.mark.parametrize(
    ("prefix", "layers", "expected"),
    [
        ("model.", ["c"], ["c"]),
        ("denoiser._orig_mod.", ["inc.conv.0", "outc"], ["inc.conv.0", "outc"]),
        ("module.net.", ["dncnn.0", "dncnn.2"], ["dncnn.0", "dncnn.2"]),
        ("", ["body.0.conv", "body.0.norm"], ["conv", "norm"]),
        ("", ["head", "body.conv"], ["head", "body.conv"]),
        ("", ["0", "2"], ["0", "2"]),
    ],
)
def test_prefix_common_to_all_layers_is_removed(converter, prefix, layers, expected):
    weights = {f"{prefix}{layer}.weight": torch.full((1,), len(layer)) for layer in layers}
    converted_weights = converter({"epoch": 1, "state_dict": weights})
    assert [converted_weights.pop(f"{layer}.weight") for layer in expected] == list(
        weights.values()
    )
    assert not converted_weights


def test_keep_prefix_preserves_names(converter):
    weights = {f"model.{name}": tensor for name, tensor in WEIGHTS.items()}
    torch.testing.assert_close(converter(weights, "--keep-prefix"), weights)


@pytest.mark.parametrize(
    ("metadata", "is_zip"),
    [
        (Namespace(lr=1e-4, data=Path("dataset")), True),
        (Namespace(lr=1e-4, psnr=np.float64(31.5)), False),
        ({"psnr": np.float64(31.5), "losses": np.zeros(3)}, True),
        (AttributeDict(lr=1e-4, history=defaultdict(list, loss=[0.5])), True),
        (FileCreatingObject(), True),
    ],
)
def test_metadata_is_skipped_without_running_its_code(converter, metadata, is_zip):
    checkpoint = {"args": metadata, "iteration": 9, "model_state_dict": WEIGHTS}
    torch.testing.assert_close(converter(checkpoint, is_zip=is_zip), WEIGHTS)
    assert not Path("created").exists()


def test_pickled_module_is_rejected(converter, capsys):
    with pytest.raises(SystemExit, match="2"):
        converter(torch.nn.Conv2d(1, 1, 3))
    assert "save model.state_dict()" in capsys.readouterr().err
