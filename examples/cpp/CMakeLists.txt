cmake_minimum_required(VERSION 3.25)
project(compress_field LANGUAGES CXX)

find_package(tenfold REQUIRED OPTIONAL_COMPONENTS mpi)
add_executable(compress_field compress_field.cpp)
target_link_libraries(compress_field PRIVATE tenfold::tenfold)

if(tenfold_mpi_FOUND)
  add_executable(compress_shards compress_shards.cpp)
  target_link_libraries(compress_shards PRIVATE tenfold::mpi)
endif()
