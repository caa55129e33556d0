include(${CMAKE_CURRENT_LIST_DIR}/tenfoldTargets.cmake)

# tenfold/mpi.hpp is compiled by the program that uses it, so the library suits any MPI, and needs none.
if("mpi" IN_LIST tenfold_FIND_COMPONENTS)
  find_package(MPI QUIET COMPONENTS CXX)
  set(tenfold_mpi_FOUND ${MPI_CXX_FOUND})
  if(NOT tenfold_mpi_FOUND AND tenfold_FIND_REQUIRED_mpi)
    set(tenfold_FOUND FALSE)
    set(tenfold_NOT_FOUND_MESSAGE "the component mpi needs an MPI library and its headers")
  elseif(tenfold_mpi_FOUND AND NOT TARGET tenfold::mpi)
    add_library(tenfold::mpi INTERFACE IMPORTED)
    target_link_libraries(tenfold::mpi INTERFACE tenfold::tenfold MPI::MPI_CXX)
  endif()
endif()
