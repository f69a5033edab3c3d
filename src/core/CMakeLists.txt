denoise_library(core PUBLIC spdlog::spdlog Threads::Threads)
