denoise_library(commands
  USES core platform distributed graph io kernels ct metrics planner diagnosis engine optim data
    checkpoint inference evaluation training config report
  PRIVATE nlohmann_json::nlohmann_json opencv_core opencv_imgproc)
