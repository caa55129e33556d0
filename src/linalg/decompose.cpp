#include "linalg/decompose.hpp"

#include "core/text.hpp"
#include "linalg/passes.hpp"
#include "linalg/scaling.hpp"

namespace tenfold::linalg {

Decomposition decompose(std::string_view caller, const Tensor& x, Index truncations, const TruncationOptions& options,
                        const Context& context, const Sweep& sweep) {
  require_limit(caller, options);
  require(x.order() >= 1, caller, ": the input needs at least one mode, got a scalar");
  require(x.size() > 0, caller, ": every extent must be at least 1, got shape ", x.shape());
  Budget budget(caller, options, x.dtype(), truncations);
  Call call(context, x.device(), options.seed);
  const Tensor input = call.row_major(x);

  std::vector<Tensor> cores;
  try {
    cores = sweep(call, input, Source::Scale::unchecked, budget);
  } catch (const UnsafeScale&) {
    const Normalized normalized = normalize(call, caller, input.reshaped({1, -1}));
    budget = Budget(caller, normalized.all_zero ? TruncationOptions{.max_rank = 1} : options, x.dtype(), truncations);
    cores = sweep(call, normalized.tensor.reshaped(x.shape()), Source::Scale::safe, budget);
    restore_scale(call, caller, cores, normalized.exponents.front(), x.dtype());
  }
  for (Tensor& core : cores) core = call.deliver(core, x.dtype());
  call.finish();
  return {std::move(cores), budget.accuracy()};
}

Tensor remainder(Call& call, const Tensor& rest, const Tensor& x, Source::Scale scale) {
  TensorSource source(rest.reshaped({1, 1, -1}), scale);
  if (scale == Source::Scale::unchecked) check_scale(source, energies(call, source));
  const Tensor resident = source.whole(call).reshaped(rest.shape());
  return resident.data() == x.data() ? call.copy(resident, x.dtype()) : resident;
}

}  // namespace tenfold::linalg
