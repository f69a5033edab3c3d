# shellcheck shell=bash disable=SC2154
# The system route of scripts/setup: Debian or Ubuntu packages and the PyTorch wheel.

python=${PYTHON:-python3}

# install_debian_packages packages|tests
install_debian_packages() {
  type -P apt-get >/dev/null ||
    exit_with_error "--route system requires apt-get (Debian or Ubuntu); install micromamba," \
      "which requires no root privileges, and retry"
  local package missing_packages=() sudo_prefix=()
  for package in $(list_packages "debian/$1.txt"); do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>&1) == installed ]] ||
      missing_packages+=("$package")
  done
  ((${#missing_packages[@]} > 0)) || return 0
  log_info "Installing ${missing_packages[*]}"
  ((EUID == 0)) || sudo_prefix=(sudo)
  "${sudo_prefix[@]}" apt-get update -qq ||
    exit_with_error "apt-get update failed; without root privileges, install micromamba and retry"
  "${sudo_prefix[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing_packages[@]}"
}

# query_torch PYTHON: prints "CUDA_MAJOR DIRECTORY" if its PyTorch version is 2.10 or later.
query_torch() {
  "$1" - 2>/dev/null <<'PYTHON' || true
import importlib.util, runpy
directory = importlib.util.find_spec("torch").submodule_search_locations[0]
version = runpy.run_path(f"{directory}/version.py")  # importing torch takes seconds
if [int(number) for number in version["__version__"].split(".")[:2]] >= [2, 10]:
    print((version["cuda"] or "off").split(".")[0], directory)
PYTHON
}

# check_torch_architectures PYTHON: succeeds if its PyTorch has code for all target GPUs.
check_torch_architectures() {
  ((${#capabilities[@]} > 0)) || return 0
  local architectures
  # torch.cuda.get_arch_list() returns the same list, but only on a machine with a usable GPU.
  architectures=$("$1" -W ignore -c 'import torch; print(torch._C._cuda_getArchFlags())') || return
  supports_gpus "$architectures" && return
  log_info "The PyTorch of $1 has code for $architectures, which does not cover compute" \
    "capability ${capabilities[*]}"
  return 1
}

# create_venv DIRECTORY PACKAGE...
create_venv() {
  "$python" -m venv --clear "$1"
  "$1/bin/python" -m pip install --quiet --no-cache-dir --disable-pip-version-check "${@:2}"
}

# create_toolkit DIRECTORY PACKAGE...: installs NVIDIA's wheels in the layout that nvcc expects.
create_toolkit() {
  create_venv "$@"
  local toolkit_directory
  toolkit_directory=$(echo "$1"/lib/python*/site-packages/nvidia/cu13)
  ln -s lib "$toolkit_directory/lib64"
  ln -s libcudart.so.13 "$toolkit_directory/lib/libcudart.so"
  ln -s "$toolkit_directory" "$1/cuda"
}

# find_toolkit 12|13: prints the directory of an installed toolkit of that version, 12.4 or later.
find_toolkit() {
  local nvcc_path
  for nvcc_path in "${CUDA_HOME:-}/bin/nvcc" "$(type -P nvcc)" /usr/local/cuda*/bin/nvcc; do
    [[ -x $nvcc_path && $("$nvcc_path" --version) =~ release\ $1\.([0-9]+) ]] || continue
    (($1 > 12 || BASH_REMATCH[1] >= 4)) || continue
    echo "${nvcc_path%/bin/nvcc}"
    return
  done
  return 1
}

# find_wheel 12|13: prints the name of the first pinned wheel that covers the target GPUs. Each
# manifest lists its wheel's architectures, so that no incompatible wheel is downloaded.
find_wheel() {
  local manifest_path
  for manifest_path in "$root_directory/third_party/pip/torch-$1"{,-pascal}.txt; do
    [[ -f $manifest_path ]] || continue
    supports_gpus "$(sed -n 's/^# architectures: //p' "$manifest_path")" || continue
    basename "$manifest_path" .txt
    return
  done
  return 1
}

# Sets `cuda_version`, and either `torch_directory` (installed PyTorch) or `wheel_name` (manifest).
# Installs nothing, so that an unsupported machine fails before any download.
select_torch() {
  local torch_cuda_version buildable_versions=()
  read -r torch_cuda_version torch_directory < <(query_torch "$python") || true
  if [[ $cuda_version == off ]]; then
    [[ -n $torch_directory ]] || wheel_name='torch-13'
    return
  fi
  # NVIDIA's wheels provide nvcc for CUDA 13 only.
  for cuda_version in "${cuda_versions[@]}"; do
    if [[ $cuda_version == 13 ]] || find_toolkit "$cuda_version" >/dev/null; then
      buildable_versions+=("$cuda_version")
    fi
  done
  ((${#buildable_versions[@]} > 0)) ||
    exit_with_error "found no nvcc for CUDA 12 (12.4 or later); set CUDA_HOME to such a toolkit," \
      "or install micromamba and pass --route conda, which installs nvcc"
  for cuda_version in "${buildable_versions[@]}"; do
    if [[ $cuda_version == "$torch_cuda_version" ]] && check_torch_architectures "$python"; then
      return
    fi
  done
  for cuda_version in "${buildable_versions[@]}"; do
    if wheel_name=$(find_wheel "$cuda_version"); then return; fi
  done
  exit_with_error "no pinned PyTorch wheel covers compute capability ${capabilities[*]}; pass" \
    "--route conda, set PYTHON to an interpreter whose PyTorch does, or select GPUs with --cuda" \
    "and --compute-capability"
}

# Appends to `cmake_options`.
install_libraries() {
  local wheel_name='' toolkit_directory
  select_torch
  install_debian_packages packages
  if [[ -n $wheel_name ]]; then
    local venv_directory=$deps_directory/$wheel_name
    install_environment "$venv_directory" create_venv "pip/$wheel_name.txt"
    check_torch_architectures "$venv_directory/bin/python" ||
      exit_with_error "the wheel in $venv_directory does not support the target GPUs; pass" \
        "--route conda"
    read -r _ torch_directory < <(query_torch "$venv_directory/bin/python")
  fi
  cmake_options+=("-DTorch_ROOT=$torch_directory")
  [[ $cuda_version != off ]] || return 0
  if ! toolkit_directory=$(find_toolkit "$cuda_version"); then
    install_environment "$deps_directory/toolkit-13" create_toolkit pip/toolkit-13.txt
    toolkit_directory=$deps_directory/toolkit-13/cuda
  fi
  cmake_options+=("-DCUDAToolkit_ROOT=$toolkit_directory")
}

# install_tools tests|lint|bench
install_tools() {
  local venv_directory
  [[ $1 != tests ]] || install_debian_packages tests
  venv_directory=$(get_tools_directory "$1")
  install_environment "$venv_directory" create_venv "pip/$1.txt"
  # The tests use the PyTorch that the program links against as their reference.
  dirname "$torch_directory" >"$(echo "$venv_directory"/lib/python*/site-packages)/torch.pth"
}

get_tools_directory() { echo "$deps_directory/pip-$1"; }
