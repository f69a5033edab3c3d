denoise_library(planner USES core graph kernels)
