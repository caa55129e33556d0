#include <algorithm>
#include <climits>
#include <vector>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"
#include "backend/matrices.hpp"
#include "core/integer.hpp"

namespace tenfold::cpu {
namespace {

/// Single-precision sums whose energy is wanted run over this many terms at a time, which bounds their rounding.
constexpr Index native_depth = 64;

/// One matrix as BLAS can read it with elements T: itself, or a converted copy in `buffer`.
template <typename T>
Matrices readable(const Matrices& matrix, std::vector<T>& buffer) {
  if (matrix.dtype == dtype_of<T>() && matrix.pitch() <= INT_MAX) return matrix;
  if (!matrix.row_major()) return readable(matrix.transposed(), buffer).transposed();
  Matrices result = buffer_like(buffer, matrix.rows, matrix.columns);
  result.conjugate = matrix.conjugate;
  with_precision<T>(matrix.dtype, [&]<typename From>(From) {
    for (Index row = 0; row < matrix.rows; ++row) {
      convert(reinterpret_cast<const From*>(matrix.data) + row * matrix.row_stride,
              buffer.data() + row * matrix.columns, matrix.columns);
    }
  });
  return result;
}

/// The lower triangle of c = alpha a aᴴ + beta c.
template <typename T>
void herk(const Matrices& a, Real<T> alpha, Real<T> beta, const Matrices& c) {
  if (complex_type<T> && a.row_major() == a.conjugate) {  // BLAS offers X Xᴴ and Xᴴ X, but not their conjugates
    Matrices b = a.transposed();
    b.conjugate = !a.conjugate;
    return gemm<T>(a, b, alpha, beta, c);
  }
  const CBLAS_TRANSPOSE flipped = complex_type<T> ? CblasConjTrans : CblasTrans;
  TENFOLD_CBLAS(T, ssyrk, dsyrk, cherk, zherk)
  (CblasRowMajor, CblasLower, a.row_major() ? CblasNoTrans : flipped, static_cast<int>(a.rows),
   static_cast<int>(a.columns), alpha, reinterpret_cast<const T*>(a.data), static_cast<int>(a.pitch()), beta,
   reinterpret_cast<T*>(c.data), static_cast<int>(c.row_stride));
}

/// to = from, or to += from, for one row-major matrix.
template <typename T>
void store(const Matrices& from, const Matrices& to, bool accumulate) {
  with_precision<T>(to.dtype, [&]<typename To>(To) {
    for (Index row = 0; row < to.rows; ++row) {
      const T* source = reinterpret_cast<const T*>(from.data) + row * from.row_stride;
      To* target = reinterpret_cast<To*>(to.data) + row * to.row_stride;
      if (accumulate) {
        for (Index i = 0; i < to.columns; ++i) target[i] += static_cast<To>(source[i]);
      } else {
        convert(source, target, to.columns);
      }
    }
  });
}

/// The size of equal tiles, no larger than `most`, whose number the threads divide.
Index evened(Index extent, Index most) {
  if (extent <= most) return most;
  return round_up(ceil_div(extent, round_up(ceil_div(extent, most), thread_count())), 16);
}

/// A product with a row-major output, computed in T by tiles. Where there are too few tiles for the threads, the sums
/// are cut into parts too, which are then added in a fixed order.
template <typename T>
class TiledProduct {
 public:
  TiledProduct(const Matrices& a, const Matrices& b, const Matrices& out, const ProductOptions& options)
      : a_(a), b_(b), out_(out), options_(options), terms_(std::max(a.count, b.count) / out.count) {
    height_ = std::min<Index>(out.rows, options.hermitian ? 1024 : out.columns <= 256 ? 1024 : 256);
    width_ = std::min<Index>(out.columns, options.hermitian || out.rows <= 256 ? 1024 : 512);
    if (!options.hermitian && out.count == 1) {
      if (out.columns <= width_) height_ = evened(out.rows, height_);
      if (out.rows <= height_) width_ = evened(out.columns, width_);
    }
    // A lone tile is cut along its longer side, unless its sums are so long that parts serve better.
    const bool repays_threads =
        cost * static_cast<double>(out.rows * out.columns) * static_cast<double>(a.columns) >= 2e6;
    const bool lone = out.count == 1 && height_ >= out.rows && width_ >= out.columns;
    if (lone && repays_threads && !options.hermitian && terms_ * a.columns <= 8 * std::max(out.rows, out.columns)) {
      (out.rows >= out.columns ? height_ : width_) =
          round_up(ceil_div(std::max(out.rows, out.columns), thread_count()), 16);
    }
    depth_ = !is_wide(dtype_of<T>()) && options.energy != nullptr
                 ? native_depth
                 : std::max<Index>(options.hermitian ? 256 : 128, 32768 / std::max(height_, width_));
    if (options.hermitian && repays_threads && terms_ == 1 && a.columns >= 256) {  // so that the parts are equal
      depth_ =
          ceil_div(a.columns, round_up(ceil_div(a.columns, depth_), std::min<Index>(thread_count(), a.columns / 128)));
    }
    tiles_along_ = ceil_div(out.columns, width_);
    tiles_ = tiles_along_ * ceil_div(out.rows, height_);
    steps_ = terms_ * ceil_div(a.columns, depth_);
    // Beyond filling the threads, more parts keep each task short enough to cancel.
    const Index wanted =
        std::max<Index>(ceil_div(thread_count(), out.count * tiles_),
                        std::min(steps_ / 256, (Index{8} << 20U) / (out.count * out.rows * out.columns)));
    parts_ = options.energy != nullptr
                 ? 1
                 : std::clamp<Index>(wanted, 1, ceil_div(steps_, repays_threads && options.hermitian ? 1 : 4));
  }

  void run(Backend& backend) {
    parts_ = backend.affordable(parts_, out_.count * out_.rows * out_.columns * Index{sizeof(T)});
    const bool staged = parts_ > 1 || options_.hermitian;
    const Tensor sums = backend.allocate({staged ? out_.count * parts_ : 0, out_.rows, out_.columns}, dtype_of<T>());
    const Matrices partial(sums);
    std::vector<double> energies(options_.energy != nullptr ? out_.count * tiles_ : 0);
    const auto size = static_cast<double>(out_.count * out_.rows * out_.columns);
    const double work = cost * size * static_cast<double>(terms_ * a_.columns) / 4;

    parallel_for(backend.monitor(), out_.count * parts_ * tiles_, work, [&](Index task) {
      const Index part = task / tiles_;
      const Index row = task % tiles_ / tiles_along_ * height_;
      const Index column = task % tiles_along_ * width_;
      if (options_.hermitian && column > row) return;
      const Matrices target = (staged ? partial : out_).block(part, row, column, height_, width_);
      // Many small steps, added one by one to a large output, would each be lost in its rounding.
      const bool in_place = out_.dtype == dtype_of<T>() && energies.empty() && out_.row_stride <= INT_MAX &&
                            !(options_.accumulate && steps_ > 4);
      if (staged || in_place) {
        return sum_tile(part, row, column, target, !staged && options_.accumulate);
      }
      thread_local std::vector<T> buffer;
      const Matrices tile = buffer_like(buffer, target.rows, target.columns);
      sum_tile(part, row, column, tile, false);
      if (!energies.empty()) energies[task] = energy_of(buffer.data(), tile.rows * tile.columns);
      store<T>(tile, target, options_.accumulate);
    });

    if (staged) {
      const Index bands = ceil_div(out_.rows, band_rows);
      parallel_for(backend.monitor(), out_.count * bands, 2 * size,
                   [&](Index task) { add_parts(partial, task / bands, task % bands * band_rows); });
    }
    if (!energies.empty()) {
      const Index share = std::ssize(energies) / options_.energy->size();
      for (Index entry = 0; entry < options_.energy->size(); ++entry) {
        options_.energy->data<double>()[entry] += accurate_sum(&energies[entry * share], share);
      }
    }
  }

 private:
  void sum_tile(Index part, Index row, Index column, const Matrices& tile, bool accumulate) const {
    thread_local std::vector<T> left_buffer;
    thread_local std::vector<T> right_buffer;
    const auto scale = static_cast<Real<T>>(options_.scale);
    const Index steps_per_term = steps_ / terms_;
    const Index share = part % parts_;
    for (Index step = steps_ * share / parts_; step < steps_ * (share + 1) / parts_; ++step, accumulate = true) {
      const Index matrix = part / parts_ + step / steps_per_term;
      const Index k = step % steps_per_term * depth_;
      const Matrices left = readable(a_.block(matrix, row, k, height_, depth_), left_buffer);
      const Real<T> kept = accumulate ? 1 : 0;
      if (options_.hermitian && row == column) {
        herk<T>(left, scale, kept, tile);
      } else {
        gemm<T>(left, readable(b_.block(matrix, k, column, depth_, width_), right_buffer), scale, kept, tile);
      }
    }
  }

  /// Finishes one band of rows. Of a Hermitian product that is the band up to the diagonal, and its mirror image.
  void add_parts(const Matrices& partial, Index entry, Index first) const {
    auto* sum = reinterpret_cast<T*>(partial.block(entry * parts_, 0, 0, 1, 1).data);
    const Index n = out_.columns;
    const Index end = std::min(first + band_rows, out_.rows);
    for (Index row = first; row < end; ++row) {
      const Index count = options_.hermitian ? row + 1 : n;
      for (Index part = 1; part < parts_; ++part) {
        for (Index i = 0; i < count; ++i) sum[row * n + i] += sum[part * partial.stride + row * n + i];
      }
    }
    const auto finish = [&](Index row, Index column, Index height, Index width) {
      store<T>(partial.block(entry * parts_, row, column, height, width), out_.block(entry, row, column, height, width),
               options_.accumulate);
    };
    if (!options_.hermitian) return finish(first, 0, band_rows, n);
    for (Index i = 0; i < end; ++i) {
      for (Index row = std::max(first, i + 1); row < end; ++row) sum[i * n + row] = conjugated(sum[row * n + i]);
    }
    finish(first, 0, band_rows, end);
    finish(0, first, first, band_rows);
  }

  static constexpr Index band_rows = 8;
  static constexpr double cost = product_cost<T>;

  Matrices a_, b_, out_;
  const ProductOptions& options_;
  Index terms_;
  Index height_, width_, depth_, tiles_along_, tiles_, steps_, parts_;
};

/// Entry by entry, for matrices so small that a call of BLAS takes longer. All have the elements T.
template <typename T>
TENFOLD_VECTORISED void multiply_plainly(const Matrices& a, const Matrices& b, const Matrices& out, Range entries,
                                         const ProductOptions& options) {
  const auto at = [](const Matrices& stack, Index entry, Index row, Index column) -> T& {
    return reinterpret_cast<T*>(
        stack.data)[entry * stack.stride + row * stack.row_stride + column * stack.column_stride];
  };
  const auto read = [&](const Matrices& stack, Index entry, Index row, Index column) {
    const Wide<T> value = at(stack, entry, row, column);
    return stack.conjugate ? conjugated(value) : value;
  };
  for (Index entry = entries.start; entry < entries.start + entries.count; ++entry) {
    for (Index row = 0; row < out.rows; ++row) {
      for (Index column = 0; column < out.columns; ++column) {
        Wide<T> sum = 0;
        for (Index k = 0; k < a.columns; ++k)
          sum = multiply_add(read(a, entry, row, k), read(b, entry, k, column), sum);
        T& result = at(out, entry, row, column);
        result = static_cast<T>(options.scale * sum) + (options.accumulate ? result : T{});
      }
    }
  }
}

}  // namespace

void CpuBackend::product(const Operand& a, const Operand& b, const Tensor& out, const ProductOptions& options) {
  const Matrices left(a);
  const Matrices right(b);
  const Matrices result(out);
  const Index each = result.rows * result.columns * left.columns;
  if (each <= 96 && left.dtype == result.dtype && right.dtype == result.dtype && options.energy == nullptr &&
      result.count == std::max(left.count, right.count)) {
    return with_type(result.dtype, [&]<typename T>(T) {
      for_ranges(monitor(), result.count, 4 * each + 8, [&](Index begin, Index end) {
        multiply_plainly<T>(left, right, result, {begin, end - begin}, options);
      });
    });
  }
  const bool native = options.precision != Precision::wide && left.dtype == right.dtype;
  with_type(native ? left.dtype : widened(left.dtype), [&]<typename T>(T) {
    if (result.row_major()) return TiledProduct<T>(left, right, result, options).run(*this);
    TiledProduct<T>(right.transposed(), left.transposed(), result.transposed(), options).run(*this);
  });
}

Traits CpuBackend::traits() const {
  return {.native_noise = native_depth * epsilon(DType::float32) / 2,
          .native_gram_is_faster = true,
          .svd_is_fast = true,
          .batches_small_contractions = false,
          .flops_per_operation = 2e5,
          .streamed_flops_per_byte = 16,
          .on_chip_bytes = 0};
}

}  // namespace tenfold::cpu
