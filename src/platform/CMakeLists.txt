denoise_library(platform USES core PRIVATE ${CMAKE_DL_LIBS})
