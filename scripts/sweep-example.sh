#!/usr/bin/env bash
# Compares batch sizes by peak memory, speed, and PSNR after two epochs. Rerun it to resume.
#
#   scripts/sweep-example.sh LODOPAB_DIRECTORY [--set KEY=VALUE]...
set -euo pipefail
data_directory=${1:?missing argument LODOPAB_DIRECTORY}

exec "$(dirname "$0")/../build/denoise-train" sweep --config lodopab.yaml \
  --set data.path="$data_directory" --batch-sizes 4,16,64 --epochs 2 "${@:2}"
