#include "stream/choice.hpp"

#include <algorithm>

#include "core/modes.hpp"

namespace tenfold::stream {

bool has_room_for(Call& call, const Store& input, Index bytes) {
  const bool limited = call.workspace() != nullptr && call.workspace()->is_stated();
  const bool on_gpu = !call->device().is_cpu() && input.lies_on(call->device());
  return call.can_hold(static_cast<double>(bytes) * (limited ? 8 : on_gpu ? 0 : 3));
}

Tensor rebuilt(Call& call, Device home, const std::vector<Range>& ranges, DType dtype, const Rebuild& rebuild) {
  const Shape shape = shape_of(ranges);
  const Index size = element_count(shape);
  const double bytes = static_cast<double>(size * size_of(dtype));
  if (call.workspace() == nullptr && (home == call->device() || call.can_hold(4 * bytes)))
    return call.deliver(rebuild(ranges), dtype);

  call.limit_to_free_memory(1, 1);
  const Tensor result = call.allocate_result(shape, dtype);
  // The intermediates depend on the ranks, so the blocks shrink until they fit.
  for (Index most = std::clamp<Index>(call->room() / 4 / size_of(dtype), 1, size);; most /= 4) {
    const Tiling blocks(whole_box(shape), all_modes(std::ssize(shape)), Shape(shape.size(), 1), most);
    try {
      for (Index block = 0; block < blocks.count(); ++block) {
        const Box box = blocks[block];
        std::vector<Range> part = ranges;
        for (std::size_t mode = 0; mode < part.size(); ++mode)
          part[mode] = {ranges[mode].start + box[mode].start * ranges[mode].step, box[mode].count, ranges[mode].step};
        if (block > 0) call->monitor().begin_stage(1 / static_cast<double>(blocks.count() - block), 1);
        Store(part_of(result, box)).write(call, rebuild(part));
      }
      return call.deliver(result, dtype);
    } catch (const OutOfMemory&) {
      if (most < 4096) throw;
    }
  }
}

}  // namespace tenfold::stream
