#include <algorithm>
#include <vector>

#include "backend/conventions.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"
#include "backend/matrices.hpp"

namespace tenfold::cpu {
namespace {

/// to += signs * from, over real parts; returns the energy of `from`.
template <typename R>
double add_signed(const R* from, const R* signs, R* to, Index count, Index ahead) {
  return energy_while(from, count, ahead, [=](Index i) { to[i] += signs[i] * from[i]; });
}

template <typename R>
double add_multiple(const R* from, R sign, R* to, Index count) {
  return energy_while(from, count, 256, [=](Index i) { to[i] += sign * from[i]; });
}

/// Adds to the columns [first, first + count) of one matrix's sketch, and returns the energy that landed there.
template <typename T>
double sketch_columns(const Matrices& block, const Matrices& out, Index first, Index count,
                      const SketchOptions& options) {
  using R = Real<T>;
  constexpr Index parts = parts_of<T>;
  const auto* from = reinterpret_cast<const R*>(block.data);
  auto* to = reinterpret_cast<R*>(out.data);
  const Index width = out.columns;
  const Index begin = options.first_column;
  const Index end = begin + block.columns;
  std::vector<R> signs(std::min(count, block.columns) * parts);
  double energy = 0;

  const auto add_run = [&](Index column, Index bucket, Index length) {
    const Index skipped = std::max<Index>(0, begin - column);
    length = std::min(length, end - column) - skipped;
    if (length <= 0) return;
    const R* source = from + (column + skipped - begin) * block.column_stride * parts;
    R* target = to + (bucket + skipped) * out.column_stride * parts;
    for (Index i = 0; i < length * parts; ++i) signs[i] = sketch_sign(options.seed, column + skipped + i / parts);
    double sum = 0;
    if (out.row_major()) {
      for (Index row = 0; row < block.rows; ++row) {
        sum += add_signed(source + row * block.row_stride * parts, signs.data(), target + row * out.row_stride * parts,
                          length * parts, block.row_stride * parts);
      }
    } else {
      for (Index i = 0; i < length; ++i) {
        sum += add_multiple(source + i * block.column_stride * parts, signs[i * parts],
                            target + i * out.column_stride * parts, block.rows * parts);
      }
    }
    energy += sum;
  };

  if (begin == 0) {
    const Matrices tile = out.block(0, 0, first, out.rows, count);
    const Matrices lines = out.row_major() ? tile : tile.transposed();
    for (Index line = 0; line < lines.rows; ++line) {
      std::fill_n(reinterpret_cast<T*>(lines.data) + line * lines.row_stride, lines.columns, T{});
    }
  }
  for (Index segment = begin / width; segment * width < end; ++segment) {
    const Index offset = (first + width - sketch_shift(options.seed, segment, width)) % width;
    const Index before_wrap = std::min(count, width - offset);
    add_run(segment * width + offset, first, before_wrap);
    add_run(segment * width, first + before_wrap, count - before_wrap);
  }
  return energy;
}

}  // namespace

void CpuBackend::sketch(const Tensor& block, const Tensor& out, const Tensor& energy, const SketchOptions& options) {
  const Matrices from(block);
  const Matrices to(out);
  // A tile of the sketch stays in cache while every segment is added to it.
  const Index height = to.row_major() ? 32 : from.rows;
  const Index width = std::max<Index>(1, (256 << 10) / (height * size_of(from.dtype)));
  const Index tiles_along = ceil_div(to.columns, width);
  const Index tiles = tiles_along * ceil_div(from.rows, height);
  const Index slabs = from.count / to.count;
  std::vector<double> partial(to.count * tiles);
  with_type(from.dtype, [&]<typename T>(T) {
    parallel_for(monitor(), to.count * tiles, static_cast<double>(block.size()), [&](Index task) {
      const Index row = task % tiles / tiles_along * height;
      const Index first = task % tiles_along * width;
      for (Index slab = 0; slab < slabs; ++slab) {
        partial[task] += sketch_columns<T>(from.block(task / tiles + slab, row, 0, height, from.columns),
                                           to.block(task / tiles, row, 0, height, to.columns), first,
                                           std::min(width, to.columns - first),
                                           {options.seed, options.first_column + slab * from.columns});
      }
    });
  });
  for (Index entry = 0; entry < to.count; ++entry) {
    energy.data<double>()[entry] += accurate_sum(&partial[entry * tiles], tiles);
  }
}

}  // namespace tenfold::cpu
