"""The command line of the package: python -m denoise_train export RUN FILE."""

import argparse
from pathlib import Path

from .onnx_export import export_onnx


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m denoise_train")
    commands = parser.add_subparsers(dest="command", required=True)
    export_parser = commands.add_parser("export", help="export a model to ONNX")
    export_parser.add_argument("run", type=Path, help="a run, checkpoint or save_model directory")
    export_parser.add_argument("file", type=Path, help="the ONNX file to write")
    arguments = parser.parse_args()
    try:
        export_onnx(arguments.run, arguments.file)
    except (ImportError, OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    print(f"Wrote {arguments.file}")


if __name__ == "__main__":
    main()
