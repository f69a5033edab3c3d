denoise_library(diagnosis USES core graph planner)
