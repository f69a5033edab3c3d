# The layout of `cmake --install` and of the CPack archive.

set(data_directory share/denoise-train)
set(doc_directory share/doc/denoise-train)

install(PROGRAMS ../scripts/fetch-lodopab DESTINATION bin)
install(FILES ../CHANGELOG.md ../CONTRIBUTING.md ../LICENSE ../README.md
  DESTINATION ${doc_directory})
install(FILES ../third_party/NOTICES.md DESTINATION ${doc_directory}/third_party)
install(DIRECTORY ../docs DESTINATION ${doc_directory})
install(DIRECTORY ../configs DESTINATION ${data_directory})
install(DIRECTORY ../scripts/ DESTINATION ${data_directory}/scripts USE_SOURCE_PERMISSIONS
  FILES_MATCHING PATTERN *.sbatch PATTERN convert_weights.py PATTERN torch_peer.py
  PATTERN benchmarks EXCLUDE PATTERN lib EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES ../python/denoise_train/state_dicts.py # imported by convert_weights.py
  DESTINATION ${data_directory}/python/denoise_train)

set(binary_paths $<TARGET_FILE:denoise-train>)
if(TARGET denoise_mpi)
  list(APPEND binary_paths $<TARGET_FILE:denoise_mpi>)
endif()
install(CODE "
  include([[${CMAKE_CURRENT_SOURCE_DIR}/install_program.cmake]])
  install_program([[${binary_paths}]] [[${PROJECT_SOURCE_DIR}]]
    ${doc_directory}/third_party/licenses)")

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME ${PROJECT_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR "") # use `git archive`, which excludes .deps
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
