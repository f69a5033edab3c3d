#!/usr/bin/env bash
# shellcheck disable=SC2154
set -euo pipefail

# Extracts GDCM from ITK into the source directory, so that `cmake --install` copies its libraries.
gdcm_directory=$SRC_DIR/.deps/gdcm
mkdir -p "$gdcm_directory"/{include/ITK-5.4,lib,licenses}
cp "$BUILD_PREFIX"/include/ITK-5.4/gdcm*.{h,txx} "$gdcm_directory/include/ITK-5.4"
cp "$BUILD_PREFIX"/lib/libitkgdcm*.so.1 "$gdcm_directory/lib"
cp "$BUILD_PREFIX"/share/doc/ITK-5.4/{LICENSE,NOTICE} "$gdcm_directory/licenses"

read -ra conda_options <<<"$CMAKE_ARGS"
cmake -S . -B build -G Ninja "${conda_options[@]}" \
  -DCMAKE_FIND_ROOT_PATH="$gdcm_directory;$PREFIX" -DCMAKE_INSTALL_PREFIX="$PREFIX" \
  -DGDCM_ROOT="$gdcm_directory" -DHDF5_ROOT="$PREFIX" -DDENOISE_TESTS=OFF
cmake --build build --parallel "$CPU_COUNT"
cmake --install build
