# shellcheck shell=bash
# Paths, logging and build helpers for all shell scripts.

root_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build_directory=$(realpath -m "${DENOISE_BUILD_DIR:-$root_directory/build}")

log_info() { echo "==> $*" >&2; }

exit_with_error() {
  echo "error: $*" >&2
  exit 2
}

# Prints the header comment of the running script.
print_usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# list_packages MANIFEST...: manifest paths are relative to third_party.
list_packages() { (cd "$root_directory/third_party" && grep -hv '^#' "$@"); }

# Prepends the tools that scripts/setup installed for this build to PATH.
activate_tools() {
  # shellcheck disable=SC1091
  source "$build_directory/tools.sh"
}

# build_targets TARGET...: runs at most 16 jobs; a LibTorch translation unit uses over 1 GB of RAM.
build_targets() {
  local core_count
  core_count=$(nproc)
  cmake --build "$build_directory" --target "$@" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$((core_count < 16 ? core_count : 16))}" >&2
}

# Prints the number of concurrent test processes: one per two cores, from 2 to 8.
get_test_worker_count() {
  local worker_count=$(($(nproc) / 2))
  echo $((worker_count < 2 ? 2 : worker_count > 8 ? 8 : worker_count))
}

# run_cpp_tests [CTEST_ARGUMENT...]: runs CTest in parallel. With the default OpenMP wait policy,
# the idle threads of concurrent processes would spin on each other's cores.
run_cpp_tests() {
  OMP_WAIT_POLICY=passive ctest --test-dir "$build_directory" --output-on-failure \
    --no-tests=error --parallel "$(get_test_worker_count)" "$@"
}

# Runs tests/python in parallel, then the tests marked `serial` in one process.
run_python_tests() {
  local -x DENOISE_TRAIN=$build_directory/denoise-train
  local exit_status=0 no_tests_exit_status=5
  # loadfile keeps each module on one worker, so that its fixtures are created once.
  OMP_WAIT_POLICY=passive python -m pytest -m "not serial" --dist loadfile \
    --numprocesses "$(get_test_worker_count)" || exit_status=$?
  python -m pytest -m serial || (($? == no_tests_exit_status)) || exit_status=1
  return "$exit_status"
}
