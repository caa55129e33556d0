#include "linalg/stored_source.hpp"

#include <algorithm>
#include <utility>

namespace tenfold::linalg {
namespace {

/// The last of some modes that together have one stride: how many indices they span, and that stride.
struct Line {
  Line(const Tensor& tensor, const Shape& modes) {
    for (auto mode = modes.rbegin(); mode != modes.rend(); ++mode) {
      if (tensor.extent(*mode) == 1) continue;
      if (extent == 1) stride = tensor.stride(*mode);
      if (tensor.stride(*mode) != stride * extent) return;
      extent *= tensor.extent(*mode);
    }
  }

  Index extent = 1;
  Index stride = 1;
};

}  // namespace

StoredSource::StoredSource(stream::Store store, Shape row_modes, Index rows, double factor)
    : Source({1, rows, store.size() / rows}, store.dtype(), Slabs::batch, Scale::safe),
      store_(std::move(store)),
      row_modes_(std::move(row_modes)),
      factor_(factor) {
  for (const Index mode : store_.memory_order()) {
    const bool is_row = std::ranges::count(row_modes_, mode) > 0;
    if (!is_row) column_modes_.push_back(mode);
    if (store_.shape()[mode] > 1) column_major_ = is_row;
  }
}

stream::Tiling StoredSource::tiling(Call& call) const {
  Shape unit(store_.shape().size(), 1);
  for (const Index mode : row_modes_) unit[mode] = store_.shape()[mode];
  const auto blocks_of = [&](Index most) {
    return stream::Tiling(stream::whole_box(store_.shape()), store_.memory_order(), unit, most);
  };
  const Index most = call->block_bytes() / size_of(dtype());
  // Blocks that are read where they lie take no memory, so they are as large as their strides allow.
  const Tensor* memory = store_.memory();
  if (store_.lies_on(call->device()) && factor_ == 1 && columns() > 0) {
    const Index direct = std::min(rows() * Line(*memory, column_modes_).extent, (Index{512} << 20U) / size_of(dtype()));
    stream::Tiling blocks = blocks_of(direct);
    if (8 * direct >= most && as_matrix(stream::part_of(*memory, blocks[0]))) return blocks;
  }
  return blocks_of(most);
}

bool StoredSource::splits_chunks(Call& call) const {
  const Shape block = tiling(call).extents();
  const Shape chunk = store_.chunk();
  double reads = 1;
  for (std::size_t mode = 0; mode < block.size(); ++mode) {
    if (block[mode] < store_.shape()[mode] && block[mode] % chunk[mode] != 0)
      reads *= 1 + static_cast<double>(chunk[mode] - 1) / static_cast<double>(block[mode]);
  }
  return columns() > 0 && reads > 1.25;
}

std::optional<Tensor> StoredSource::as_matrix(const Tensor& block) const {
  const Line down(block, row_modes_);
  const Line across(block, column_modes_);
  const auto& [line, lines] = column_major_ ? std::pair(down, across) : std::pair(across, down);
  const Index pitch = lines.extent == 1 ? line.extent : lines.stride;
  if (down.extent * across.extent != block.size() || line.stride != 1 || pitch < line.extent) return std::nullopt;
  const Tensor matrix = block.restrided({1, lines.extent, line.extent}, {lines.extent * pitch, pitch, 1});
  return column_major_ ? transposed(matrix) : matrix;
}

Tensor StoredSource::copied_matrix(Call& call, const Tensor& block) const {
  Shape axes = column_modes_;
  axes.insert(column_major_ ? axes.end() : axes.begin(), row_modes_.begin(), row_modes_.end());
  const Tensor copy = call.copy(block.permuted(axes), dtype());
  return column_major_ ? transposed(copy.reshaped({1, -1, rows()})) : copy.reshaped({1, rows(), -1});
}

void StoredSource::read(Call& call, const Visitor& visit) {
  const Tensor factor = factor_ == 1 ? Tensor{} : call.write({factor_});
  Index done = 0;
  store_.read(call, tiling(call), [&](const stream::Box& /*box*/, const Tensor& block) {
    const std::optional<Tensor> view = factor_ == 1 ? as_matrix(block) : std::nullopt;
    const Tensor matrix = view ? *view : copied_matrix(call, block);
    if (factor_ != 1) call->scale(matrix.restrided({1, 1, matrix.size()}, {}), factor);
    visit(matrix, {done, matrix.extent(2)});
    done += matrix.extent(2);
  });
}

}  // namespace tenfold::linalg
