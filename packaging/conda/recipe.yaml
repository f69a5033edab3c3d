# A conda package for the CPU. See docs/install.md.
package:
  name: denoise-train
  version: 0.2.0

source:
  path: ../..

build:
  number: 0
  script: build.sh
  dynamic_linking:
    overlinking_behavior: error

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.22
    - ninja
    # Provides GDCM (see third_party/conda/gdcm.txt). In `host`, its HDF5 conflicts with OpenCV's.
    - libitk-devel 5.4.7.*
  host:
    - cli11 2.7.*
    - fmt
    - hdf5 2.2.*
    - isa-l 2.*
    - libexpat
    - libhwy 1.4.*
    - libiconv
    - libopencv 5.0.*
    - libprotobuf
    - libtiff
    - libtorch 2.14.1.* cpu_mkl*
    - llvm-openmp # provides libgomp for the MKL build of LibTorch
    - mpich
    - nlohmann_json 3.12.*
    - spdlog 1.17.*
    - yaml-cpp 0.8.*
    - zlib 1.3.*
  run:
    - ${{ pin_compatible('libexpat') }}
    - python >=3.10 # for fetch-lodopab
  ignore_run_exports:
    from_package:
      - libitk-devel

tests:
  - script:
      - denoise-train --version
      - denoise-train plan --config lodopab.yaml
      - fetch-lodopab --help

about:
  summary: Trains low-dose CT denoisers within a memory budget
  license: MIT AND BSD-3-Clause
  license_file:
    - LICENSE
    - third_party/NOTICES.md
    - .deps/gdcm/licenses/
