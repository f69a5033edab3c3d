denoise_library(report
  USES core platform graph io ct metrics planner optim checkpoint inference training config
  PRIVATE nlohmann_json::nlohmann_json opencv_core opencv_imgproc opencv_imgcodecs gdcmMSFF
          ZLIB::ZLIB deps::isal)
denoise_embed(report HEADER web_files.h FUNCTION get_web_files
  DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/web PATTERNS *.html *.css *.js)

# A separate target exempts the generated code from the project's warning flags.
add_library(denoise_events STATIC event.proto)
protobuf_generate(TARGET denoise_events)
target_compile_options(denoise_events PRIVATE -w -O1)
target_include_directories(denoise_events SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(denoise_events PUBLIC protobuf::libprotobuf-lite)
target_link_libraries(denoise_report PRIVATE denoise_events)
