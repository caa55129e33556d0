#include "tenfold/permute.hpp"

#include "core/modes.hpp"
#include "permute/schedule.hpp"

namespace tenfold {

Shape normalized_axes(Index order, const Shape& axes) {
  require(std::ssize(axes) == order, "permute: a tensor of order ", order, " needs ", order, " axes, got ", axes);
  return checked_modes("permute", order, axes);
}

RawTensor permute(const RawTensor& x, const Shape& axes, const Context& context) {
  const RawTensor view = x.permuted(normalized_axes(x.order(), axes));
  Call call(context, x.device());
  const RawTensor turned = call->allocate_raw(view.shape(), x.element_size());
  if (x.size() > 0) call->copy_raw(call.resident(view), turned);
  RawTensor result = call.deliver(turned);
  call.finish();
  return result;
}

void queue_permutation(const RawTensor& x, const Shape& axes, const RawTensor& out, void* stream) {
  const RawTensor view = x.permuted(normalized_axes(x.order(), axes));
  require(out.shape() == view.shape() && out.element_size() == x.element_size() && out.device() == x.device(),
          "permute: the result needs shape ", view.shape(), " and elements of ", x.element_size(), " bytes on ",
          x.device().name());
  const Context context{.stream = stream};
  Call call(context, x.device());
  call->copy_raw(call.resident(view), call.resident(out));
  call->leave_running();
}

RawTensor permute_inplace(const RawTensor& x, const Shape& axes, const Context& context) {
  const Shape modes = normalized_axes(x.order(), axes);
  const Shape stored = x.memory_order();
  require(x.size() == 0 || x.permuted(stored).is_contiguous(),
          "permute_inplace: the tensor must be dense, with no gaps, repeats or reversed modes; got shape ", x.shape(),
          " with strides ", x.strides());
  const RawTensor result = x.restrided(x.permuted(modes).shape(), {});
  Monitor monitor(context);
  monitor.poll();
  if (x.size() > 0) {
    const Context uninterrupted{.device = context.device, .stream = context.stream};
    Call call(uninterrupted, x.device());
    const RawTensor flat = x.restrided({x.size()}, {});
    const RawTensor memory = call.resident(flat);
    if (const Index allowance = permutation::scratch_allowance(x.bytes()); x.bytes() <= allowance) {
      const RawTensor turned = call->allocate_raw(result.shape(), x.element_size());
      call->copy_raw(memory.restrided(x.shape(), x.strides()).permuted(modes), turned);
      call->copy_raw(turned.reshaped(flat.shape()), memory);
    } else {
      permutation::Schedule(call, memory, permutation::between(x.shape(), x.element_size(), stored, modes),
                            {.scratch_bytes = allowance, .on_chip_bytes = call->traits().on_chip_bytes})
          .run();
    }
    call.deliver_into(memory, flat);
    call.finish();
  }
  monitor.finish();
  return result;
}

}  // namespace tenfold
