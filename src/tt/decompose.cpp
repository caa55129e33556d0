#include <algorithm>

#include "linalg/products.hpp"
#include "linalg/truncate.hpp"
#include "tenfold/tt.hpp"
#include "tt/sweep.hpp"

namespace tenfold::tt {
namespace {

using linalg::Source;

/// The row extents of the next truncation: the mode's own, joined by small modes after it until projecting them all
/// at once should shrink the tensor fourfold.
Shape fused_extents(const Shape& shape, std::size_t mode, Index rank, Index size, const linalg::Limits& limits) {
  constexpr Index most_rows = 2048;
  constexpr Index smallest_worthwhile = 1 << 17;
  const Index expected_rank = limits.share ? std::min(limits.max_rank, std::max<Index>(rank, 16)) : limits.max_rank;
  Shape extents{rank * shape[mode]};
  Index rows = extents.front();
  while (size >= smallest_worthwhile && rows / 4 < std::max<Index>(expected_rank, 8) && ++mode + 1 < shape.size()) {
    rows *= shape[mode];
    if (rows > most_rows || size / rows < 16 * rows) break;
    extents.push_back(shape[mode]);
  }
  return extents;
}

}  // namespace

std::vector<Tensor> sweep(Call& call, const Tensor& x, Source::Scale scale, linalg::Budget& budget) {
  const Shape& shape = x.shape();
  std::vector<Tensor> cores;
  Tensor rest = x;
  Index rank = 1;
  const auto add_core = [&](const Tensor& basis) {
    cores.push_back(call.copy(basis, x.dtype()).reshaped({rank, shape[cores.size()], basis.extent(2)}));
    rank = basis.extent(2);
  };

  while (cores.size() + 1 < shape.size()) {
    const linalg::Limits limits = budget.next();
    const Index rows = rank * shape[cores.size()];
    if (limits.keeps_all(rows, rest.size() / rows)) {
      add_core(linalg::identities(call, 1, rows, x.dtype()));
      budget.spend({});
      continue;
    }
    const Shape extents = fused_extents(shape, cores.size(), rank, rest.size(), limits);
    linalg::TensorSource source(rest.reshaped({1, element_count(extents), -1}), scale);
    call->monitor().begin_stage(0.75, source.bytes());
    const linalg::Truncation truncation = linalg::truncate(call, source, linalg::Schedule::chain(extents), budget);
    std::ranges::for_each(truncation.bases, add_core);
    rest = truncation.projection;
    scale = Source::Scale::safe;
  }

  cores.push_back(linalg::remainder(call, rest, x, scale).reshaped({rank, shape.back(), 1}));
  return cores;
}

TensorTrain decompose(const Tensor& x, const TruncationOptions& options, const Context& context) {
  const auto [cores, accuracy] = linalg::decompose("tt.decompose", x, x.order() - 1, options, context, sweep);
  return TensorTrain(cores, accuracy);
}

}  // namespace tenfold::tt
