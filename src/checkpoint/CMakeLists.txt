denoise_library(checkpoint USES core platform graph optim_base data_base
  PRIVATE nlohmann_json::nlohmann_json)
