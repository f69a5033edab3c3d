# The extension denoise_train._C. A build of the package installs it. Any other build assembles the
# package in build/python, for PYTHONPATH.

string(REGEX MATCH "^[0-9]+\\.[0-9]+" pytorch_minor_version ${PYTORCH_VERSION})
if(NOT pytorch_minor_version VERSION_EQUAL Torch_VERSION)
  message(WARNING "Omitting the Python package: ${Python_EXECUTABLE} has PyTorch "
    "${PYTORCH_VERSION}, expected this build's LibTorch version, ${Torch_VERSION}")
  return()
endif()

Python_add_library(denoise_extension MODULE WITH_SOABI
  extension/module.cpp extension/module_engine.cpp)
target_include_directories(denoise_extension PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(denoise_extension PRIVATE
  denoise_engine denoise_checkpoint denoise_config_base deps::torch_python deps::yaml)
# The extension only dispatches calls, so optimizing pybind11's templates only adds build time.
target_compile_options(denoise_extension PRIVATE -O0)
target_link_options(denoise_extension PRIVATE LINKER:--exclude-libs,ALL)

set(package_directory ${CMAKE_CURRENT_BINARY_DIR}/denoise_train)
set_target_properties(denoise_extension PROPERTIES
  OUTPUT_NAME _C
  LIBRARY_OUTPUT_DIRECTORY ${package_directory}
  CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)

set(build_cuda_version "")
if(DENOISE_CUDA)
  set(build_cuda_version ${CUDAToolkit_VERSION_MAJOR})
endif()
file(CONFIGURE OUTPUT ${package_directory}/_build_info.py CONTENT
  "TORCH_VERSION = \"@PYTORCH_VERSION@\"\nCUDA_VERSION = \"@build_cuda_version@\"\n")

if(SKBUILD)
  install(TARGETS denoise_extension LIBRARY DESTINATION denoise_train COMPONENT python)
  install(FILES ${package_directory}/_build_info.py DESTINATION denoise_train COMPONENT python)
else()
  file(GLOB python_sources CONFIGURE_DEPENDS denoise_train/*.py)
  foreach(source IN LISTS python_sources)
    cmake_path(GET source FILENAME filename)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${package_directory})
    file(CREATE_LINK ${source} ${package_directory}/${filename} SYMBOLIC)
  endforeach()
endif()
