#!/usr/bin/env python3
"""Converts a PyTorch state_dict file to safetensors for `model.weights`, without executing it."""

import argparse
import pickle
import sys
from pathlib import Path

# Importing the package would require its extension, which this file of it does not.
sys.path.append(str(Path(__file__).resolve().parents[1] / "python" / "denoise_train"))

from state_dicts import (
    WRAPPER_PREFIX_PATTERN,
    convert_transposed_kernels,
    find_common_prefix,
    find_state_dict,
    load_checkpoint,
    write_weights,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a file from torch.save, zip or legacy")
    parser.add_argument("destination", type=Path, help="the safetensors file to create")
    parser.add_argument("--key", help="the state_dict to convert, if the file has several")
    parser.add_argument(
        "--keep-prefix", action="store_true", help="keep a prefix common to all tensor names"
    )
    parser.add_argument(
        "--transposed",
        action="append",
        default=[],
        metavar="LAYERS",
        help="ConvTranspose2d layers of stride 1, as a name or a pattern: 'tconv*' for red-cnn",
    )
    args = parser.parse_args()
    if args.destination.exists():
        parser.error(f"{args.destination} already exists")
    try:
        weights = find_state_dict(load_checkpoint(args.source), args.key)
        weights = {WRAPPER_PREFIX_PATTERN.sub("", name): tensor for name, tensor in weights.items()}
        if not args.keep_prefix and (prefix := find_common_prefix(list(weights))):
            weights = {name.removeprefix(prefix): tensor for name, tensor in weights.items()}
            print(f"Removed the prefix `{prefix}` from all names; --keep-prefix keeps it")
        for kernels in [
            convert_transposed_kernels(weights, pattern) for pattern in args.transposed
        ]:
            weights |= kernels
    except pickle.UnpicklingError:
        parser.error(
            f"{args.source} contains unsupported pickled objects; save model.state_dict() instead"
        )
    except (OSError, EOFError, RuntimeError, ValueError) as error:
        parser.error(f"cannot convert {args.source}: {error}")
    write_weights(weights, args.destination)
    print(f"Wrote {len(weights)} tensors; use --set model.weights={args.destination}")


if __name__ == "__main__":
    main()
