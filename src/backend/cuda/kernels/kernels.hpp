#pragma once

// Launchers for our own kernels. Those that share a name with an operation of `Backend` do what it says.

#include <cuda_runtime_api.h>

#include <span>

#include "backend/backend.hpp"
#include "backend/fourier_plan.hpp"
#include "backend/matrices.hpp"

namespace tenfold::cuda::kernels {

/// Where to launch, and where scratch memory comes from.
struct Queue {
  Backend& backend;
  cudaStream_t stream;
  int multiprocessors;
  int shared_memory;
};

/// Copies with a thread for each element, as it is or in the other precision.
void copy_words(const Queue& queue, const CopyPlan& plan);
void change_precision(const Queue& queue, const CopyPlan& plan, DType from);

/// The most tensors that one launch takes, as its parameters have room for 4 KiB.
constexpr std::size_t longest_list = 128;

/// Of contiguous tensors that start at multiples of 16 bytes.
void copy_each(const Queue& queue, std::span<const Tensor> from, std::span<const Tensor> to);

TileMemory tile_memory(const Queue& queue, Overlap overlap);
Index tiles_held(const Queue& queue, const TilePlan& plan);
void move_tiles(const Queue& queue, const TilePlan& plan, void* scratch);
void move_vectors(const Queue& queue, const CyclePlan& plan);
void prepare(const CyclePlan& plan);

void add_noise(const Queue& queue, const Tensor& tensor, double amplitude, std::uint64_t seed);
void scale(const Queue& queue, const Tensor& stack, const Tensor& factors);
Tensor raise(const Queue& queue, const Tensor& values, Power power, double floor);
Tensor reduce(const Queue& queue, const Tensor& tensor, Reduction reduction);
Tensor reduce_each(const Queue& queue, std::span<const Tensor> tensors, Reduction reduction);
Tensor amplification(const Queue& queue, const Tensor& gram, const Tensor& inverse);

/// Adds to each entry of `sums` its equal share of the float64 `terms`, in a fixed order.
void add_sums(const Queue& queue, const Tensor& terms, const Tensor& sums);

void product(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
             const ProductOptions& options);

/// Products of special shapes. Each returns false, having done nothing, if the shape is not its own.
bool try_short_gram(const Queue& queue, const Matrices& a, const Matrices& out, const ProductOptions& options);
bool try_mix_rows(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
                  const ProductOptions& options);
bool try_tiny_products(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
                       const ProductOptions& options);
bool try_projection(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
                    const ProductOptions& options);

/// Finishes a product: each matrix of `out` takes the sum of its equal share of the wide, contiguous `partial`, in a
/// fixed order. Of a Hermitian product, only the lower triangles are read.
void add_parts(const Queue& queue, const Tensor& partial, const Matrices& out, const ProductOptions& options);

/// The two ways to contract: by tiles on the tensor cores, or one entry at a time.
void contract_tiles(const Queue& queue, const ContractionPlan& plan, bool split);
void contract_entries(const Queue& queue, const ContractionPlan& plan);

void contract_small(const Queue& queue, const std::vector<SmallContraction>& contractions);

/// In float32, for a GPU that can split products. Returns false, having done nothing, if offsets do not fit 31 bits.
bool try_contract_halves(const Queue& queue, const ContractionPlan& plan, Precision precision);

/// Likewise, for at most three sums of four distinct stacks of matrices with sides up to the limit.
void sandwiches(const Queue& queue, const std::vector<Sandwich>& sums, Precision precision);
constexpr Index sandwich_limit = 64;

/// Whether the current GPU, with the code built for it, can `split` a float32 contraction for its fastest tensor cores.
bool can_split_products();

Tensor look_up(const Queue& queue, const Tensor& core, const Tensor& indices, const Tensor& weights);
Tensor leading_exponents(const Queue& queue, const ScaledCore& core);
Tensor rescale(const Queue& queue, const ScaledCore& core, const Tensor& exponents);

void sketch(const Queue& queue, const Matrices& block, const Matrices& out, const Tensor& energy,
            const SketchOptions& options);

/// The largest matrix that `cholesky` holds in one block's registers.
constexpr Index cholesky_limit(DType dtype) { return is_complex(dtype) ? 96 : 128; }

/// `whole` is the Gram matrix itself, or the part of a larger one that it is the Schur complement of. Rounding is
/// relative to that. A complement is not shifted further: where it breaks down, the result is NaN.
Tensor cholesky(const Queue& queue, const Tensor& gram, Triangle triangle, double shift, const Matrices& whole);

/// Copies Gram matrices with their diagonals shifted, and if `upper` with zeros below them.
void shift_diagonal(const Queue& queue, const Tensor& gram, const Tensor& to, double shift, bool upper);

/// Fills a contiguous wide square from the top of a matrix, with zeros below the diagonal.
void upper_triangle(const Queue& queue, const Matrices& matrix, const Tensor& to);

/// Adds the product of its first two arguments to the third.
using AddProduct = std::function<void(const Tensor&, const Tensor&, const Tensor&)>;
Tensor invert(const Queue& queue, const Tensor& matrices, const AddProduct& add_product);

void fourier(const Queue& queue, const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors);

/// Between the contiguous rows of a plan's complex transforms and the tubes' slices, which the inverse also weighs.
void convert_spectra(const Queue& queue, const FourierPlan& plan, const Tensor& rows, const Tensor& slices,
                     Direction direction, const Tensor& factors);

/// The transform as a real matrix, whose rows run over the parts of the result and whose columns over those of the
/// input.
Tensor fourier_matrix(const Queue& queue, const FourierPlan& plan, DType dtype, Direction direction,
                      const Tensor& factors);

Tensor observe(const Queue& queue, const Tensor& model, const Tensor& data, const Observation& observation);
void add(const Queue& queue, const Tensor& from, const Tensor& to, double factor);
void add_to_rows(const Queue& queue, const Tensor& offsets, const Tensor& rows);

/// On the current GPU.
Ones* ones();

/// Each complex64 entry z as the real block [re, im; -im, re], by which a row's (re, im) pairs are multiplied.
Tensor real_form(const Queue& queue, const Matrices& matrices);

/// The largest matrix that `jacobi_eigh` holds in a block's registers and shared memory.
Index jacobi_limit(DType dtype, const Queue& queue);
Eigenpairs jacobi_eigh(const Queue& queue, const Tensor& gram);

}  // namespace tenfold::cuda::kernels
