denoise_library(optim USES core graph engine PUBLIC deps::torch BASE lr_scheduler.cpp)
