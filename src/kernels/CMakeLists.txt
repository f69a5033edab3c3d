denoise_library(kernels USES core platform graph PRIVATE deps::highway EXCLUDE "^(cuda|libtorch)/")

# Every build can plan for a GPU. A build without CUDA links stubs that report the missing support.
target_sources(denoise_kernels PRIVATE cuda/footprint.cpp)
if(DENOISE_CUDA)
  string(APPEND CMAKE_CUDA_FLAGS " --expt-relaxed-constexpr")
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cpp cuda/*.cu)
  list(FILTER cuda_sources EXCLUDE REGEX "/(unavailable|footprint)\\.cpp$")
  target_sources(denoise_kernels PRIVATE ${cuda_sources})
  target_link_libraries(denoise_kernels PRIVATE CUDA::cudart deps::cudnn)

  # These kernels use wgmma instructions, which only sm_90a has.
  file(GLOB hopper_sources CONFIGURE_DEPENDS cuda/hopper/*.cu)
  add_library(denoise_kernels_hopper OBJECT ${hopper_sources})
  set_target_properties(denoise_kernels_hopper PROPERTIES CUDA_ARCHITECTURES OFF UNITY_BUILD OFF)
  target_compile_options(denoise_kernels_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
  target_include_directories(denoise_kernels_hopper PRIVATE
    $<TARGET_PROPERTY:denoise_kernels,INTERFACE_INCLUDE_DIRECTORIES>)
  target_sources(denoise_kernels PRIVATE $<TARGET_OBJECTS:denoise_kernels_hopper>)
else()
  target_sources(denoise_kernels PRIVATE cuda/unavailable.cpp)
endif()

# Unity builds would change inlining in the hot loops.
set_target_properties(denoise_kernels PROPERTIES UNITY_BUILD OFF)

# A separate target keeps the other kernels independent of LibTorch.
file(GLOB libtorch_sources CONFIGURE_DEPENDS libtorch/*.cpp)
add_library(denoise_kernels_libtorch STATIC ${libtorch_sources})
target_link_libraries(denoise_kernels_libtorch PUBLIC denoise_kernels deps::torch)
