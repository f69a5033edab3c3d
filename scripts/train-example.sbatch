#!/usr/bin/env bash
# Trains on 8 GPUs in a sequence of two-hour jobs. Submit it from the checkout:
#
#   sbatch scripts/train-example.sbatch LODOPAB_DIRECTORY [--set KEY=VALUE]...
#
# Two minutes before the time limit, the program saves a checkpoint and exits, and the job requeues
# itself. It does not requeue after a failure or scancel.
# SLURM_MPI_TYPE defaults to pmi2 (MPICH); set it to pmix for Open MPI.
#SBATCH --job-name=denoise-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
data_directory=${1:?missing argument LODOPAB_DIRECTORY}

# Both signals are forwarded as USR1, which srun delivers to the ranks; on TERM it would kill them.
is_time_limit_reached=false is_cancelled=false
trap 'is_time_limit_reached=true; kill -USR1 %srun 2>/dev/null || true' USR1
trap 'is_cancelled=true; kill -USR1 %srun 2>/dev/null || true' TERM

# srun runs in the background, since bash defers traps until a foreground command exits.
srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  build/denoise-train --config lodopab.yaml --set data.path="$data_directory" "${@:2}" &
srun_pid=$!

# A trapped signal interrupts `wait`, so the exit status is read only after srun has exited.
while kill -0 "$srun_pid" 2>/dev/null; do wait "$srun_pid" || true; done
exit_status=0
wait "$srun_pid" || exit_status=$?

if $is_time_limit_reached && ! $is_cancelled && ((exit_status > 128)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$exit_status"
