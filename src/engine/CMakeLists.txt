denoise_library(engine USES core platform distributed graph kernels planner diagnosis
  PUBLIC deps::torch denoise_kernels_libtorch)
