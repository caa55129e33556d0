execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_package OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_package})

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS dlpack.cpp formats.cpp layers.cpp module.cpp physics.cpp sparse.cpp
  streaming.cpp tubal.cpp)
target_link_libraries(_core PRIVATE tenfold)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _core LIBRARY DESTINATION .)
