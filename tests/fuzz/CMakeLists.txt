# Built only on request; see docs/formats.md. The parsers are recompiled with sanitizers.
set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all)
set(io_directory ${PROJECT_SOURCE_DIR}/src/io)
set(parser_sources array_layout deflate element_type file file_listing format parsing samples
                   hdf5/lzf image/png_chunks)
list(TRANSFORM parser_sources REPLACE ".+" "${io_directory}/\\0.cpp")
file(GLOB format_sources CONFIGURE_DEPENDS
     ${io_directory}/tensor/*.cpp ${io_directory}/image/tiff_*.cpp)

add_library(fuzzed_parsers OBJECT EXCLUDE_FROM_ALL ${parser_sources} ${format_sources})
# The sources are already linted as part of denoise_io.
set_target_properties(fuzzed_parsers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(fuzzed_parsers PUBLIC ${PROJECT_BINARY_DIR}/include/io)
target_compile_options(fuzzed_parsers PUBLIC -O1 -g1 -D_GLIBCXX_ASSERTIONS ${sanitizer_flags}
                                      PRIVATE -fsanitize-coverage=trace-pc)
target_link_libraries(fuzzed_parsers PUBLIC denoise_platform deps::torch
                                            nlohmann_json::nlohmann_json TIFF::TIFF ZLIB::ZLIB)

add_executable(fuzz EXCLUDE_FROM_ALL fuzz.cpp)
target_link_options(fuzz PRIVATE ${sanitizer_flags})
target_link_libraries(fuzz PRIVATE fuzzed_parsers)
