#!/usr/bin/env bash
# Runs one batch size per SLURM array task. Submit it from the checkout; resubmit it to resume:
#
#   sbatch scripts/sweep-example.sbatch LODOPAB_DIRECTORY [--set KEY=VALUE]...
#
# Each task adds its result to runs/lodopab/sweep/sweep.csv and sweep.svg.
#SBATCH --job-name=denoise-sweep
#SBATCH --array=0-3
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@60
set -euo pipefail
data_directory=${1:?missing argument LODOPAB_DIRECTORY}
batch_sizes=(4 16 64 256)

exec build/denoise-train sweep --config lodopab.yaml --set data.path="$data_directory" \
  --batch-sizes "${batch_sizes[SLURM_ARRAY_TASK_ID]}" --epochs 2 "${@:2}"
