file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(denoise-train ${sources})
target_link_libraries(denoise-train
  PRIVATE denoise_commands CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(denoise-train PRIVATE DENOISE_VERSION="${PROJECT_VERSION}")
set_target_properties(denoise-train PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Optimizing CLI11 increases the compile time and has no measurable effect on the run time.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)
