denoise_library(ct USES core platform kernels PRIVATE deps::highway)
