# denoise_library(NAME [USES library...] [PUBLIC target...] [PRIVATE target...] [EXCLUDE regex]
#                 [BASE source...])
#
# Builds the target denoise_NAME from the .cpp files under src/NAME whose relative paths do not
# match EXCLUDE. Only the headers of the libraries in USES are on its include path, and those must
# be declared earlier, so a dependency in the wrong direction does not build.
#
# The BASE sources form the target denoise_NAME_base, for the Python extension. It has the same
# headers, but links only `core`. A build of the Python package defines only that target.
function(denoise_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "USES;PUBLIC;PRIVATE;BASE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  if(arg_BASE)
    add_library(denoise_${name}_base STATIC ${arg_BASE})
    target_link_libraries(denoise_${name}_base PUBLIC denoise_core)
    foreach(library ${name} ${arg_USES})
      target_include_directories(denoise_${name}_base PUBLIC ${PROJECT_BINARY_DIR}/include/${library})
    endforeach()
    if(SKBUILD)
      return()
    endif()
    list(REMOVE_ITEM sources ${arg_BASE})
    list(APPEND arg_PUBLIC denoise_${name}_base)
  endif()
  add_library(denoise_${name} STATIC ${sources})
  add_library(denoise::${name} ALIAS denoise_${name})

  # Highway includes these files once per instruction set, which a unity build does not support.
  foreach(source IN LISTS sources)
    file(STRINGS ${source} highway_includes REGEX "hwy/(foreach_target|highway)\\.h")
    if(highway_includes)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()

  target_include_directories(denoise_${name} PUBLIC ${PROJECT_BINARY_DIR}/include/${name})
  target_compile_features(denoise_${name} INTERFACE cxx_std_20)

  foreach(dependency IN LISTS arg_USES)
    if(NOT TARGET denoise_${dependency})
      message(FATAL_ERROR "src/${name} must not use src/${dependency}, which is declared later")
    endif()
    target_link_libraries(denoise_${name} PUBLIC denoise_${dependency})
  endforeach()
  target_link_libraries(denoise_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# denoise_embed(NAME HEADER file FUNCTION name DIRECTORY path PATTERNS glob...)
#
# Compiles text files into denoise_NAME, so that the program runs without the source tree. HEADER
# declares FUNCTION, which returns a map from each path, relative to DIRECTORY, to its content.
function(denoise_embed name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;FUNCTION;DIRECTORY" "PATTERNS")
  list(TRANSFORM arg_PATTERNS PREPEND ${arg_DIRECTORY}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${arg_DIRECTORY} ${arg_PATTERNS})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME library)
  set(entries "")
  foreach(file IN LISTS files)
    file(READ ${arg_DIRECTORY}/${file} content)
    string(APPEND entries "      {\"${file}\", R\"embedded(${content})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${arg_DIRECTORY}/${file})
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/src/embedded.cpp.in embedded.cpp @ONLY)
  target_sources(denoise_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
endfunction()

set(program_only_libraries io ct metrics inference evaluation training report commands)
foreach(library
    core platform distributed graph io kernels ct metrics planner diagnosis engine optim data
    checkpoint inference evaluation training config report commands)
  set(include_directory ${PROJECT_BINARY_DIR}/include/${library})
  file(MAKE_DIRECTORY ${include_directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${library} ${include_directory}/${library} SYMBOLIC)
  if(NOT (SKBUILD AND library IN_LIST program_only_libraries))
    add_subdirectory(${library})
  endif()
endforeach()
