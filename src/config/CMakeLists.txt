denoise_library(config USES core platform graph ct engine optim data checkpoint inference training
  PRIVATE deps::yaml nlohmann_json::nlohmann_json
  BASE layers.cpp text.cpp value_codecs.cpp value_domain.cpp yaml_document.cpp)
target_link_libraries(denoise_config_base PRIVATE denoise_data_base denoise_graph deps::yaml)
denoise_embed(config_base HEADER embedded_configs.h FUNCTION get_embedded_configs
  DIRECTORY ${PROJECT_SOURCE_DIR}/configs PATTERNS *.yaml)
