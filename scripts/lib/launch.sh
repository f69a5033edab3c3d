#!/usr/bin/env bash
# Wrapper for each executable of a bundle: runs it with the LibTorch of $PYTHON (default: python3).
set -euo pipefail
wrapper_path=$(realpath "$0") # a symlink to the wrapper may have any name
libexec_directory=${wrapper_path%/build/*}/libexec
python=${PYTHON:-python3}

# Locates the wheel without importing torch, which takes seconds.
wheel_library_path=$("$python" - "$(<"$libexec_directory/torch-version")" <<'PYTHON'
import importlib.util, pathlib, runpy, sys

spec = importlib.util.find_spec("torch")
directory = spec and pathlib.Path(spec.origin).parent
version = runpy.run_path(str(directory / "version.py"))["__version__"] if directory else "none"
if version != sys.argv[1]:
    sys.exit(f"error: this bundle requires PyTorch {sys.argv[1]}, but {sys.executable} has "
             f"{version}; set PYTHON to an interpreter with the required version")
print(directory / "lib", *sorted(directory.parent.glob("nvidia/*/lib")), sep=":")
PYTHON
) || exit 2

LD_LIBRARY_PATH=$libexec_directory/../lib:$wheel_library_path${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH
exec "$libexec_directory/${wrapper_path##*/}" "$@"
