denoise_library(inference USES core platform distributed graph io ct planner engine data checkpoint)
