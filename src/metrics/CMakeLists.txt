denoise_library(metrics USES core PRIVATE deps::highway opencv_core)
