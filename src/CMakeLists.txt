add_library(tenfold SHARED)
add_library(tenfold::tenfold ALIAS tenfold)
target_include_directories(tenfold PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(tenfold PUBLIC cxx_std_20)
target_link_libraries(tenfold PRIVATE ${CMAKE_DL_LIBS})
target_link_options(tenfold PRIVATE -Wl,-Bsymbolic-functions)
set_target_properties(tenfold PROPERTIES INSTALL_RPATH "$ORIGIN/openblas")

# Each layer has an include root that holds it alone, so it can include only itself and the layers that it USES.
function(tenfold_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;SOURCES")
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${root}/${name} SYMBOLIC)
  add_library(tenfold_${name}_headers INTERFACE)
  target_include_directories(tenfold_${name}_headers INTERFACE ${root} ${PROJECT_SOURCE_DIR}/include)
  list(TRANSFORM layer_USES REPLACE ".+" "tenfold_\\0_headers")
  target_link_libraries(tenfold_${name}_headers INTERFACE ${layer_USES})

  list(TRANSFORM layer_SOURCES PREPEND ${name}/)
  add_library(tenfold_${name} OBJECT ${layer_SOURCES})
  target_link_libraries(tenfold_${name} PRIVATE tenfold_${name}_headers)
  target_compile_options(tenfold_${name} PRIVATE -fno-semantic-interposition)
  target_link_libraries(tenfold PRIVATE $<BUILD_INTERFACE:tenfold_${name}>)
endfunction()

tenfold_layer(core SOURCES device.cpp factored.cpp monitor.cpp tensor.cpp workspace.cpp)
tenfold_layer(backend USES core
  SOURCES backend.cpp call.cpp contraction_plan.cpp copy_plan.cpp cycle_plan.cpp registry.cpp tile_plan.cpp
          cpu/block_sums.cpp cpu/contraction.cpp cpu/cores.cpp cpu/cycles.cpp cpu/tiles.cpp
          cpu/elementwise.cpp cpu/fourier.cpp cpu/householder.cpp cpu/memory.cpp cpu/product.cpp cpu/sandwich.cpp
          cpu/sketch.cpp cpu/solvers.cpp cpu/sparse_operations.cpp cpu/sparse_sweeps.cpp cpu/threads.cpp)
tenfold_layer(permute USES backend SOURCES permute.cpp plan.cpp reordering.cpp schedule.cpp)
tenfold_layer(stream USES backend SOURCES box.cpp choice.cpp cut.cpp mapping.cpp shards.cpp spill.cpp store.cpp)
tenfold_layer(linalg USES stream
  SOURCES budget.cpp bulk.cpp captured_range.cpp contract.cpp contraction_order.cpp contraction_queue.cpp crew.cpp
          decompose.cpp dense_spectrum.cpp dominant_basis.cpp einsum.cpp graded_eigh.cpp lanczos.cpp
          leading_spectrum.cpp leverage.cpp orthonormalize.cpp passes.cpp plan.cpp polar.cpp qr.cpp scaling.cpp source.cpp
          spectrum.cpp stored_source.cpp subspace_iteration.cpp summary.cpp svd.cpp thin_svd.cpp threshold.cpp
          triangular_factor.cpp truncate.cpp unfold.cpp)
tenfold_layer(network USES linalg
  SOURCES arithmetic.cpp dot.cpp entries.cpp network.cpp orthogonalize.cpp round.cpp slice.cpp sweep.cpp)
tenfold_layer(tt USES network SOURCES decompose.cpp matrix.cpp tensor_train.cpp)
tenfold_layer(ht USES network SOURCES climb.cpp decompose.cpp frontier.cpp tree.cpp tucker.cpp)
tenfold_layer(tubal USES linalg
  SOURCES algebra.cpp complete.cpp compress.cpp factorize.cpp fit.cpp slices.cpp stored_slices.cpp truncation.cpp)
tenfold_layer(sparse USES backend
  SOURCES entries.cpp estimate.cpp fibre_index.cpp fit.cpp format_tns.cpp gradient_descent.cpp least_squares.cpp model.cpp
          parse_tns.cpp small_matrix.cpp tns_lines.cpp training.cpp)
tenfold_layer(layers USES linalg SOURCES diagram.cpp evaluation.cpp layers.cpp plan.cpp)
tenfold_layer(physics USES network
  SOURCES compile.cpp correlation.cpp dmrg.cpp echelon.cpp environment.cpp hamiltonian.cpp local_hamiltonian.cpp
          local_operator.cpp measure.cpp models.cpp operator_train.cpp overlap.cpp schedule.cpp state.cpp
          sweeper.cpp tree.cpp uniform_ttn.cpp)
# Vectors pass only between functions that are inlined, so the note on their calling convention does not apply.
target_compile_options(tenfold_backend PRIVATE -Wno-psabi)
target_link_libraries(tenfold_backend PRIVATE tenfold_blas OpenMP::OpenMP_CXX)

if(TENFOLD_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    add_subdirectory(backend/cuda)
  endif()
endif()
