denoise_library(data USES core platform io ct PUBLIC deps::torch
  BASE options.cpp transforms/value_scale.cpp)

# This file only dispatches work, so optimizing LibTorch's loader templates only adds build time.
set_source_files_properties(loader/batch_stream.cpp PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
