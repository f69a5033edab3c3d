denoise_library(training
  USES core platform distributed graph io ct planner engine optim data checkpoint inference
    evaluation
  PUBLIC deps::torch)
