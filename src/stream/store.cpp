#include "stream/store.hpp"

#include <algorithm>
#include <cstdlib>

#include "backend/cpu/threads.hpp"
#include "core/modes.hpp"
#include "stream/mapping.hpp"

namespace tenfold::stream {

Store::Store(const Input& input) {
  if (const auto* tensor = std::get_if<Tensor>(&input)) {
    tensor_ = *tensor;
    shape_ = tensor->shape();
    return;
  }
  Reader& reader = reader_.emplace(std::get<Reader>(input));
  shape_ = reader.shape;
  frame_ = whole_box(shape_);
  const Shape modes = all_modes(std::ssize(shape_));
  if (reader.memory_order.empty()) reader.memory_order = modes;
  if (reader.chunk.empty()) reader.chunk.assign(shape_.size(), 1);
  require(reader.read != nullptr, "Reader: it needs a function that reads");
  require(std::ranges::is_permutation(reader.memory_order, modes), "Reader: memory_order must name each of ",
          modes.size(), " modes once, got ", reader.memory_order);
  require(reader.chunk.size() == shape_.size() && element_count(reader.chunk) > 0, "Reader: shape ", shape_,
          " cannot have chunks of shape ", reader.chunk);
}

Store Store::allocate(Call& call, const Shape& shape, DType dtype) {
  const Index bytes = element_count(shape) * size_of(dtype);
  if (bytes == 0 || 2 * bytes <= call.spare_bytes()) return Store(call->allocate(shape, dtype));
  if (2 * bytes <= call.spare_host_bytes()) return Store(call.host().allocate(shape, dtype));
  const auto spill = std::make_shared<Spill>(shape, dtype);
  Store store(spill->tensor());
  store.spill_ = spill;
  call.usage().spilled_bytes += bytes;
  return store;
}

Shape Store::memory_order() const {
  if (reader_) return reader_->memory_order;
  Shape modes = all_modes(tensor_.order());
  // A broadcast mode counts as the slowest.
  std::ranges::stable_sort(modes, std::greater{},
                           [&](Index mode) { return static_cast<std::uint64_t>(std::abs(tensor_.stride(mode)) - 1); });
  return modes;
}

Shape Store::chunk() const { return reader_ ? reader_->chunk : Shape(shape_.size(), 1); }

Store Store::viewed(Tensor view) const {
  Store result(std::move(view));
  result.spill_ = spill_;
  return result;
}

Store Store::part(const Box& box) const {
  if (!reader_) return viewed(part_of(tensor_, box));
  Store result = *this;
  result.shape_ = shape_of(box);
  for (std::size_t mode = 0; mode < box.size(); ++mode)
    result.frame_[mode] = {frame_[mode].start + box[mode].start, box[mode].count};
  return result;
}

Tiling Store::tiling(Call& call) const {
  return {whole_box(shape_), memory_order(), chunk(), call->block_bytes() / size_of(dtype())};
}

Tensor Store::packed(void* data, const Box& box, Device device) const {
  const Shape order = memory_order();
  return Tensor(data, dtype(), picked(shape_of(box), order), {}, device).permuted(inverse_of(order));
}

void Store::read(Call& call, const Tiling& blocks, const Visitor& visit) const {
  const auto begin = [&](Index block) {
    call->monitor().begin_block(static_cast<double>(block), static_cast<double>(blocks.count()));
  };
  const auto view_of = [&](Index block) {
    if (tensor_.device().is_cpu() && block + 1 < blocks.count()) read_ahead(part_of(tensor_, blocks[block + 1]));
    return part_of(tensor_, blocks[block]);
  };
  if (blocks.count() == 0) return;
  if (memory() != nullptr && (!tensor_.device().is_cpu() || call->device().is_cpu())) {
    for (Index block = 0; block < blocks.count(); ++block) {
      begin(block);
      visit(blocks[block], call.resident(view_of(block)));
    }
    return;
  }
  const auto fill = [&](Index block, void* host) {
    const Tensor to = packed(host, blocks[block], Device::cpu());
    if (reader_) {
      reader_->read(part(blocks[block]).frame_, to);
    } else if (spill_) {  // a CPU's cores are busy with the block before
      spill_->read(view_of(block), to, call->device().is_cpu() ? 1 : cpu::thread_count());
    } else {
      call.host().copy(view_of(block), to);
    }
    return to.bytes();
  };
  call->stream(blocks.count(), element_count(blocks.extents()) * size_of(dtype()), fill, [&](Index block, void* data) {
    begin(block);
    visit(blocks[block], packed(data, blocks[block], call->device()));
  });
}

Tensor Store::read(Call& call) const {
  if (lies_on(call->device())) return tensor_;
  const Shape order = memory_order();
  Tensor all = call->allocate(picked(shape_, order), dtype()).permuted(inverse_of(order));
  Store(all).write(call, *this);
  return all;
}

void Store::write(Call& call, const Tensor& from) const {
  if (lies_on(call->device())) return call->copy(from, tensor_);
  const Tiling blocks = tiling(call);
  const Shape order = memory_order();
  for (Index block = 0; block < blocks.count(); ++block) {
    const Tensor part = part_of(from, blocks[block]).permuted(order);
    const Tensor to = part_of(tensor_, blocks[block]).permuted(order);
    spill_ ? spill_->write(call.to_host(part), to) : call->download(part, to);
  }
}

void Store::write(Call& call, const Store& from) const {
  from.read(call, from.tiling(call), [&](const Box& box, const Tensor& block) { part(box).write(call, block); });
}

Store Store::copied(Call& call) const {
  Store copy = allocate(call, shape_, dtype());
  copy.write(call, *this);
  return copy;
}

double Store::largest(Call& call) const {
  double found = 0;
  read(call, tiling(call), [&](const Box& /*box*/, const Tensor& block) {
    const Tensor flat = call.take(block.permuted(memory_order())).reshaped({1, -1});
    found = std::max(found, call.read(call->reduce(flat, Reduction::largest)).front());
  });
  return found;
}

}  // namespace tenfold::stream
