# shellcheck shell=bash
# Selects the CUDA versions and PyTorch builds that support the target GPUs.

# select_cuda_versions auto|12|13|off [CAPABILITY,...]
#
# Sets `cuda_versions` to the usable major versions, newest first, or to (off), and `capabilities`
# to the compute capabilities of the target GPUs: the second argument, or else the local GPUs.
select_cuda_versions() {
  local requested_version=$1 driver_version=
  cuda_versions=("$requested_version")
  IFS=, read -ra capabilities <<<"${2:-}"
  if [[ $requested_version == off ]]; then
    capabilities=()
  elif ((${#capabilities[@]} == 0)); then
    query_gpus "$requested_version"
  elif [[ $requested_version == auto ]]; then
    exit_with_error "--compute-capability requires --cuda 12 or --cuda 13, whichever the target's" \
      "driver supports"
  fi
  if ((${#capabilities[@]} == 0)); then
    [[ $requested_version != auto ]] || cuda_versions=(off)
    return
  fi

  local min_capability remedy="To build for other GPUs, pass --cuda with --compute-capability"
  min_capability=$(printf '%s\n' "${capabilities[@]}" | sort -V | sed -n 1p)
  ((${min_capability/./} >= 60)) ||
    exit_with_error "a GPU has compute capability $min_capability, expected 6.0 or later;" \
      "pass --cuda off to train on the CPU. $remedy"
  if [[ $requested_version != auto ]]; then
    ((requested_version == 12 || ${min_capability/./} >= 75)) ||
      exit_with_error "a GPU has compute capability $min_capability, but CUDA 13 requires 7.5 or" \
        "later; pass --cuda 12. $remedy"
  elif ((${driver_version%%.*} < 525)); then
    exit_with_error "the NVIDIA driver has version $driver_version, expected 525 or later;" \
      "update it, or pass --cuda off to train on the CPU"
  elif ((${driver_version%%.*} >= 580 && ${min_capability/./} >= 75)); then
    cuda_versions=(13 12)
  else
    # shellcheck disable=SC2034
    cuda_versions=(12)
  fi
}

# query_gpus auto|12|13: sets `driver_version` and appends to `capabilities`. A GPU that nvidia-smi
# cannot query is an error under auto, which would otherwise select the CPU.
query_gpus() {
  local nvidia_smi_output line
  # WSL 2 has no /dev/nvidiaN, and its driver directory is not on PATH under sudo or ssh.
  local wsl_directory=/usr/lib/wsl/lib
  nvidia_smi_output=$(PATH=$PATH:$wsl_directory nvidia-smi \
    --query-gpu=driver_version,compute_cap --format=csv,noheader 2>&1) || true
  while read -r line; do
    [[ $line =~ ^([0-9.]+),\ ([0-9]+\.[0-9])[[:space:]]*$ ]] || continue
    driver_version=${BASH_REMATCH[1]}
    capabilities+=("${BASH_REMATCH[2]}")
  done <<<"$nvidia_smi_output"
  [[ $1 == auto && -z $driver_version ]] || return 0
  if compgen -G '/dev/nvidia[0-9]*' >/dev/null ||
    [[ -e /dev/dxg && -e $wsl_directory/libcuda.so.1 ]]; then
    exit_with_error "a GPU is present, but nvidia-smi printed: $nvidia_smi_output; repair the" \
      "driver, or pass --cuda off"
  fi
}

# supports_gpus "sm_70 sm_75 compute_90": succeeds if those architectures cover all `capabilities`.
# SASS (sm) runs on later minor versions of its generation, and PTX (compute) on every later GPU.
supports_gpus() {
  local capability architecture device_version code_version
  for capability in "${capabilities[@]}"; do
    device_version=${capability/./}
    for architecture in $1; do
      code_version=${architecture//[!0-9]/}
      ((code_version <= device_version)) || continue
      if [[ $architecture == compute_* ]] || ((code_version / 10 == device_version / 10)); then
        continue 2
      fi
    done
    return 1
  done
}
