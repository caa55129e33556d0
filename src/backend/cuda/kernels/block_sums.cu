// A program of block sums in one launch, and a whole Lanczos run on such a program in one launch.

#include "backend/cuda/kernels/block_program.cuh"

namespace tenfold::cuda::kernels {
namespace {

template <typename T, bool Staged>
__global__ void __launch_bounds__(tile_threads, 1) run_program(const __grid_constant__ TableArgument table) {
  extern __shared__ __align__(16) std::byte shared[];
  BlockProgram<T, Staged>(table, shared).run();
}

/// The program's input and output, and the Lanczos vectors, each of `length` real parts.
struct Vectors {
  double* in;
  double* out;
  double* basis;
  Index length;
};

/// A thread always works on the same parts of the vectors, so only the program needs to see another's writes.
template <typename T, bool Staged>
class ResidentKrylovSpace {
 public:
  __device__ ResidentKrylovSpace(const BlockProgram<T, Staged>& program, Vectors vectors, WideComplex* slots)
      : program_(program), v_(vectors), last_(vectors.basis), sum_(slots) {}

  __device__ double start() {
    return fill(last_, last_, [&](Index i) { return v_.in[i]; });
  }

  __device__ double apply() {
    return sum_(program_.run(reinterpret_cast<const T*>(v_.in), reinterpret_cast<const T*>(v_.out)));
  }

  __device__ double advance(double of_image, double of_last, double of_earlier) {
    const double* last = last_;
    const double* earlier = last == v_.basis ? last : last - v_.length;
    last_ += v_.length;
    return fill(last_, v_.in,
                [&](Index i) { return of_image * fresh(v_.out + i) + of_last * last[i] + of_earlier * earlier[i]; });
  }

  __device__ void finish(const double* weights, int count) {
    const double scale = rsqrt(fill(v_.in, v_.in, [&](Index i) {
      double sum = 0;
#pragma unroll 4
      for (int k = 0; k < count; ++k) sum += weights[k] * v_.basis[k * v_.length + i];
      return sum;
    }));
    for (Index i = thread_index(); i < v_.length; i += thread_count()) v_.in[i] *= scale;
  }

  template <typename Work>
  static __device__ void once(const Work& work) {
    __syncthreads();
    if (threadIdx.x == 0) work();
    __syncthreads();
  }

 private:
  /// Writes a vector to two places, and returns its squared norm. Several parts are loaded before any is stored.
  template <typename Part>
  __device__ double fill(double* first, double* second, const Part& part) {
    constexpr int at_once = 4;
    double energy = 0;
    for (Index start = thread_index(); start < v_.length; start += at_once * thread_count()) {
      double values[at_once];
#pragma unroll
      for (int j = 0; j < at_once; ++j)
        values[j] = start + j * thread_count() < v_.length ? part(start + j * thread_count()) : 0;
#pragma unroll
      for (int j = 0; j < at_once; ++j) {
        if (const Index i = start + j * thread_count(); i < v_.length) first[i] = second[i] = values[j];
        energy += values[j] * values[j];
      }
    }
    return sum_(energy);
  }

  const BlockProgram<T, Staged>& program_;
  Vectors v_;
  double* last_;
  GridSum sum_;
};

constexpr int tridiagonal_bytes = round_up(sizeof(blocks::Tridiagonal), 16);

template <typename T, bool Staged>
__global__ void __launch_bounds__(tile_threads, 1)
    run_lanczos(const __grid_constant__ TableArgument table, Vectors vectors, WideComplex* slots,
                blocks::LanczosOptions options) {
  extern __shared__ __align__(16) std::byte shared[];
  const BlockProgram<T, Staged> program(table, shared + tridiagonal_bytes);
  ResidentKrylovSpace<T, Staged> space(program, vectors, slots);
  blocks::lanczos(space, *reinterpret_cast<blocks::Tridiagonal*>(shared), options);
}

}  // namespace

void sum_blocks(const Queue& queue, const blocks::Program& program) {
  const BlockTable table(queue, program);
  if (table.most_tiles == 0) return;
  with_wide_type(table.dtype, [&](auto element) {
    using T = decltype(element);
    const TableLaunch packed(queue, table, 0, table.stages > 1);
    launch(queue, table.staged ? run_program<T, true> : run_program<T, false>, packed.grid, packed.argument);
  });
}

void lanczos(const Queue& queue, const blocks::Operator& h, const blocks::LanczosOptions& options) {
  const BlockTable table(queue, h.program);
  const Index length = h.in.bytes() / size_of(DType::float64);
  const Tensor basis = queue.backend.allocate({options.steps, length}, DType::float64);
  const Tensor slots = GridSum::allocate(queue);
  const Vectors vectors{static_cast<double*>(h.in.data()), static_cast<double*>(h.out.data()), basis.data<double>(),
                        length};
  with_wide_type(table.dtype, [&](auto element) {
    using T = decltype(element);
    const TableLaunch packed(queue, table, tridiagonal_bytes, true);
    launch(queue, table.staged ? run_lanczos<T, true> : run_lanczos<T, false>, packed.grid, packed.argument, vectors,
           static_cast<WideComplex*>(slots.data()), options);
  });
}

}  // namespace tenfold::cuda::kernels
