# tests/LIBRARY/*_test.cpp form the program test_LIBRARY, which tests src/LIBRARY.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH library)
  if(NOT TARGET test_${library})
    add_executable(test_${library})
    target_link_libraries(test_${library} PRIVATE denoise_${library} GTest::gmock_main)
    target_include_directories(test_${library} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(test_${library} PRIVATE -O1) # halves the compile time of -O3
    add_test(NAME ${library} COMMAND test_${library})
  endif()
  target_sources(test_${library} PRIVATE ${source})
endforeach()

target_link_libraries(test_io PRIVATE HDF5::HDF5) # writes files in each storage layout
# tests/support/ct_fixtures.h reads files and iterates over the instruction sets.
target_link_libraries(test_ct PRIVATE denoise_io denoise_metrics deps::highway)
target_link_libraries(test_metrics PRIVATE denoise_ct denoise_io deps::highway)
foreach(target test_engine test_optim test_training)
  target_link_libraries(${target} PRIVATE denoise_config) # loads the preset networks
endforeach()

add_executable(copy_slices tools/copy_slices.cpp) # used by python/test_formats.py
target_link_libraries(copy_slices PRIVATE denoise_io)

add_subdirectory(fuzz)
