cmake_minimum_required(VERSION 3.22)
project(denoise-train VERSION 0.2.0 LANGUAGES C CXX)

# SKBUILD is set when pip builds the Python package, which omits the program.
option(DENOISE_PYTHON "Build the Python package in build/python (requires PyTorch)" OFF)
if(DENOISE_PYTHON OR SKBUILD)
  include(third_party/python.cmake)
endif()
option(DENOISE_CUDA "Build the CUDA kernels (requires nvcc, cuDNN and a CUDA LibTorch)" OFF)
option(DENOISE_TESTS "Build the tests" ON)
option(DENOISE_WERROR "Treat compiler warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile in batches, which parses the LibTorch headers less often" ON)
set(DENOISE_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON) # the Python extension links the static libraries

include(third_party/dependencies.cmake)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>) # false positive for "text" + std::string
endif()
if(DENOISE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>
                      $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
if(DENOISE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=${DENOISE_SANITIZE} -fno-sanitize-recover=all")
endif()

add_subdirectory(src)
if(DENOISE_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(SKBUILD)
  return()
endif()
add_subdirectory(app)
if(DENOISE_SANITIZE) # these targets have no hot loops, and instrumented code is slow to optimize
  foreach(target denoise_checkpoint denoise_training denoise_config denoise_report denoise_commands
      denoise-train)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endif()
add_subdirectory(packaging)
if(DENOISE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
