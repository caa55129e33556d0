find_package(GTest REQUIRED)

add_executable(tenfold_tests api_test.cpp blocks_test.cpp contraction_test.cpp engine_test.cpp layers_test.cpp memory_test.cpp
  permute_test.cpp product_test.cpp solver_test.cpp sparse_test.cpp stream_test.cpp tubal_test.cpp)
target_link_libraries(tenfold_tests PRIVATE tenfold tenfold_network_headers tenfold_permute_headers tenfold_sparse_headers GTest::gtest_main)
add_test(NAME tenfold_tests COMMAND tenfold_tests --gtest_brief=1)
