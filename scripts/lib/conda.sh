# shellcheck shell=bash disable=SC2154
# The conda route of scripts/setup: conda-forge environments in .deps, without root privileges.

# After `conda init`, conda is a shell function, and CONDA_EXE or MAMBA_EXE has the executable.
find_conda() {
  local executable
  for executable in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    type -P "$executable" && return
  done
}

# run_conda create|install DIRECTORY ARGUMENT...
run_conda() {
  # The package cache is outside the home directory, which has a small quota on clusters.
  CONDA_PKGS_DIRS=${CONDA_PKGS_DIRS:-$deps_directory/conda-packages} \
    "$(find_conda)" "$1" --yes --quiet --override-channels --channel conda-forge --prefix "${@:2}"
}

# create_conda_environment DIRECTORY PACKAGE... [--no-deps PACKAGE... | --pip PACKAGE...]
create_conda_environment() {
  local directory=$1 solver_packages=()
  shift
  while (($# > 0)) && [[ $1 != --* ]]; do solver_packages+=("$1") && shift; done
  rm -rf "$directory"
  run_conda create "$directory" "${solver_packages[@]}"
  case ${1:-} in
    --no-deps) run_conda install "$directory" "$@" ;;
    --pip) "$directory/bin/python" -m pip install --quiet --no-cache-dir "${@:2}" ;;
  esac
}

# Appends to `tool_directories` and `cmake_options`.
install_libraries() {
  local variant=cpu
  if [[ $cuda_version != off ]]; then
    variant=cuda-$cuda_version
    export CONDA_OVERRIDE_CUDA=$cuda_version.0 # a login node has no driver to query
  fi
  local prefix=$deps_directory/conda-$variant
  install_environment "$prefix" create_conda_environment \
    conda/common.txt "conda/$variant.txt" conda/gdcm.txt
  tool_directories+=("$prefix/bin")
  cmake_options+=("-DCMAKE_PREFIX_PATH=$prefix" "-DCMAKE_C_COMPILER=$prefix/bin/gcc"
    "-DCMAKE_CXX_COMPILER=$prefix/bin/g++")
  [[ $cuda_version == off ]] || cmake_options+=("-DCUDAToolkit_ROOT=$prefix")
}

# install_tools tests|lint|bench
install_tools() {
  install_environment "$(get_tools_directory "$1")" create_conda_environment "conda/$1.txt"
}

get_tools_directory() { echo "$deps_directory/conda-$1"; }
