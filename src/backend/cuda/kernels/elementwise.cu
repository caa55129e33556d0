#include "backend/conventions.hpp"
#include "backend/copy_plan.hpp"
#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/words.cuh"

namespace tenfold::cuda::kernels {
namespace {

template <typename From, typename To>
__global__ void copy_elements(const __grid_constant__ CopyPlan plan) {
  constexpr int in_flight = 4;
  for (Index first = thread_index(); first < plan.count; first += in_flight * thread_count()) {
    From values[in_flight];
    Index places[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * thread_count() >= plan.count) break;
      const CopyOffsets offsets = plan.offsets(first + i * thread_count());
      values[i] = static_cast<const From*>(plan.from)[offsets.from];
      places[i] = offsets.to;
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * thread_count() >= plan.count) break;
      if constexpr (std::is_same_v<From, To>) {
        static_cast<To*>(plan.to)[places[i]] = values[i];
      } else {
        static_cast<To*>(plan.to)[places[i]] = convert<To>(values[i]);
      }
    }
  }
}

struct Transfer {
  const uint4* from;
  uint4* to;
  Index bytes;
};

struct Transfers {
  Transfer items[longest_list];
};

/// Each row of blocks takes one tensor, whose last bytes go in words of four.
__global__ void copy_listed(const __grid_constant__ Transfers list) {
  const auto [from, to, bytes] = list.items[blockIdx.y];
  const Index count = bytes / 16;
#pragma unroll 4
  for (Index i = thread_index(); i < count; i += thread_count()) to[i] = __ldg(from + i);
  if (const Index i = thread_index(); i < bytes % 16 / 4)
    reinterpret_cast<unsigned*>(to + count)[i] = reinterpret_cast<const unsigned*>(from + count)[i];
}

__global__ void raise_values(const double* from, Index stride, Index count, Power power, double floor, double* to) {
  for (Index i = thread_index(); i < count; i += thread_count()) to[i] = raised(from[i * stride], power, floor);
}

template <typename T>
__global__ void copy_upper(Matrices from, Divisor n, T* to) {
  for (Index i = thread_index(); i < n * n; i += thread_count()) {
    Index row = i;
    const Index column = n.split(row);
    to[i] =
        column < row ? T{} : reinterpret_cast<const T*>(from.data)[row * from.row_stride + column * from.column_stride];
  }
}

__global__ void add_uniform(double* parts, Index count, double amplitude, std::uint64_t seed) {
  for (Index i = thread_index(); i < count; i += thread_count()) parts[i] += amplitude * random_uniform(seed, i);
}

template <typename T>
__global__ void scale_elements(T* values, Index size, Divisor inner, const double* factors, Divisor count) {
#pragma unroll 4
  for (Index i = thread_index(); i < size; i += thread_count()) {
    Index line = i;
    inner.split(line);
    values[i] = convert<T>(factors[count.split(line)] * widen(values[i]));
  }
}

template <typename R>
__global__ void add_multiple(const R* from, R* to, Index count, double factor) {
  for (Index i = thread_index(); i < count; i += thread_count()) to[i] = static_cast<R>(to[i] + factor * from[i]);
}

template <typename T>
__global__ void copy_shifted(const T* gram, T* to, Index size, Divisor n, double shift, bool upper) {
  for (Index i = thread_index(); i < size; i += thread_count()) {
    Index rest = i;
    const Index column = n.split(rest);
    const Index row = n.split(rest);
    to[i] = column == row           ? convert<T>(real(gram[i]) * (1 + shift) + cholesky_floor)
            : upper && column < row ? T{}
                                    : gram[i];
  }
}

__global__ void spread_parts(Matrices from, Divisor rows, Divisor columns, float2* to) {
#pragma unroll 4
  for (Index i = thread_index(); i < from.count * rows * columns; i += thread_count()) {
    Index matrix = i;
    const Index column = columns.split(matrix);
    const Index row = rows.split(matrix);
    float2 value = reinterpret_cast<const float2*>(
        from.data)[matrix * from.stride + row * from.row_stride + column * from.column_stride];
    if (from.conjugate) value.y = -value.y;
    to[2 * i - column] = value;
    to[2 * i - column + columns] = {-value.y, value.x};
  }
}

/// Some parts that are read and written at once.
template <typename R, int Count>
struct alignas(Count * sizeof(R)) Parts {
  R values[Count];
};

template <typename R, int Count>
__global__ void add_offsets(const Parts<R, Count>* offsets, Parts<R, Count>* rows, Index count, Divisor length,
                            Divisor batch, Index stride) {
  for (Index i = thread_index(); i < count; i += thread_count()) {
    Index member = i;
    const Index column = length.split(member);
    batch.split(member);
    const Parts<R, Count> offset = offsets[member * stride + column];
    Parts<R, Count> sum = rows[i];
    for (int k = 0; k < Count; ++k) sum.values[k] += offset.values[k];
    rows[i] = sum;
  }
}

__device__ Ones device_ones;

}  // namespace

void copy_words(const Queue& queue, const CopyPlan& plan) {
  with_words(plan.word, [&]<typename Word>(Word) {
    launch(queue, copy_elements<Word, Word>, covering(queue, ceil_div(plan.count, 2)), plan);
  });
}

void copy_each(const Queue& queue, std::span<const Tensor> from, std::span<const Tensor> to) {
  for (std::size_t first = 0; first < from.size(); first += longest_list) {
    Transfers list{};
    Grid grid{.blocks = 1, .rows = 0};
    for (std::size_t i = first; i < std::min(first + longest_list, from.size()); ++i) {
      const Index bytes = from[i].bytes();
      list.items[grid.rows++] = {static_cast<const uint4*>(from[i].data()), static_cast<uint4*>(to[i].data()), bytes};
      grid.blocks = std::max(grid.blocks, covering(queue, bytes / 64).blocks);
    }
    launch(queue, copy_listed, grid, list);
  }
}

Tensor raise(const Queue& queue, const Tensor& values, Power power, double floor) {
  const Tensor result = queue.backend.allocate(values.shape(), DType::float64);
  launch(queue, raise_values, covering(queue, values.size()), values.data<double>(), values.stride(0), values.size(),
         power, floor, result.data<double>());
  return result;
}

void upper_triangle(const Queue& queue, const Matrices& matrix, const Tensor& to) {
  with_wide_type(to.dtype(), [&]<typename T>(T) {
    launch(queue, copy_upper<T>, covering(queue, to.size()), matrix, Divisor(to.extent(1)), static_cast<T*>(to.data()));
  });
}

void change_precision(const Queue& queue, const CopyPlan& plan, DType from) {
  with_type(from, [&]<typename From>(From) {
    using To = std::conditional_t<std::is_same_v<From, Wide<From>>, Narrow<From>, Wide<From>>;
    launch(queue, copy_elements<From, To>, covering(queue, plan.count), plan);
  });
}

void add_noise(const Queue& queue, const Tensor& tensor, double amplitude, std::uint64_t seed) {
  const Index count = tensor.bytes() / size_of(DType::float64);
  launch(queue, add_uniform, covering(queue, count), static_cast<double*>(tensor.data()), count, amplitude, seed);
}

void scale(const Queue& queue, const Tensor& stack, const Tensor& factors) {
  with_type(stack.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, scale_elements<T>, covering(queue, stack.size()), static_cast<T*>(stack.data()), stack.size(),
           Divisor(stack.extent(2)), factors.data<double>(), Divisor(stack.extent(1)));
  });
}

void add(const Queue& queue, const Tensor& from, const Tensor& to, double factor) {
  with_precision<double>(to.dtype(), [&](auto part) {
    using R = decltype(part);
    const Index count = to.bytes() / sizeof(R);
    launch(queue, add_multiple<R>, covering(queue, count), static_cast<const R*>(from.data()),
           static_cast<R*>(to.data()), count, factor);
  });
}

void add_to_rows(const Queue& queue, const Tensor& offsets, const Tensor& rows) {
  const Index length = rows.extent(2) * rows.element_size();
  const Index stride = offsets.stride(0) * rows.element_size();
  const auto add_in = [&]<typename R, int Count>(Parts<R, Count> parts) {
    constexpr Index bytes = sizeof parts;
    launch(queue, add_offsets<R, Count>, covering(queue, rows.bytes() / bytes),
           static_cast<const Parts<R, Count>*>(offsets.data()), static_cast<Parts<R, Count>*>(rows.data()),
           rows.bytes() / bytes, Divisor(length / bytes), Divisor(rows.extent(1)), stride / bytes);
  };
  const auto address = [](const Tensor& tensor) { return reinterpret_cast<std::intptr_t>(tensor.data()); };
  if (is_wide(rows.dtype())) return add_in(Parts<double, 1>{});
  (address(offsets) | address(rows) | length | stride) % 16 == 0 ? add_in(Parts<float, 4>{})
                                                                 : add_in(Parts<float, 1>{});
}

Ones* ones() {
  void* address = nullptr;
  check(cudaGetSymbolAddress(&address, device_ones), "find a constant");
  return static_cast<Ones*>(address);
}

void shift_diagonal(const Queue& queue, const Tensor& gram, const Tensor& to, double shift, bool upper) {
  with_wide_type(gram.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, copy_shifted<T>, covering(queue, gram.size()), static_cast<const T*>(gram.data()),
           static_cast<T*>(to.data()), gram.size(), Divisor(gram.extent(1)), shift, upper);
  });
}

Tensor real_form(const Queue& queue, const Matrices& matrices) {
  const Tensor result =
      queue.backend.allocate({matrices.count, 2 * matrices.rows, 2 * matrices.columns}, DType::float32);
  launch(queue, spread_parts, covering(queue, result.size() / 16), matrices, Divisor(matrices.rows),
         Divisor(matrices.columns), static_cast<float2*>(result.data()));
  return result;
}

}  // namespace tenfold::cuda::kernels
