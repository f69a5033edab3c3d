denoise_library(evaluation USES core platform distributed metrics engine data inference)
