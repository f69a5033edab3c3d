denoise_library(distributed USES core platform PRIVATE ${CMAKE_DL_LIBS} EXCLUDE "mpi_transport")

# The MPI transport is a module in the executable's directory, loaded only under a launcher. A build
# without it rejects a launch with several ranks.
set(mpi_module_filename libdenoise_mpi.so)
target_compile_definitions(denoise_distributed PRIVATE DENOISE_MPI_MODULE="${mpi_module_filename}")
if(TARGET MPI::MPI_C)
  add_library(denoise_mpi MODULE mpi_transport.cpp)
  target_include_directories(denoise_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(denoise_mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
  target_link_libraries(denoise_mpi PRIVATE MPI::MPI_C)
  set_target_properties(denoise_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(denoise_distributed denoise_mpi)
else()
  file(REMOVE ${PROJECT_BINARY_DIR}/${mpi_module_filename})
endif()
