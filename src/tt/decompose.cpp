#include <algorithm>

#include "linalg/products.hpp"
#include "linalg/room.hpp"
#include "linalg/truncate.hpp"
#include "tenfold/tt.hpp"
#include "tt/sweep.hpp"

namespace tenfold::tt {
namespace {

using linalg::Bulk;
using linalg::Source;

/// The row extents of the next truncation: the mode's own, joined by small modes after it until projecting them all
/// at once should shrink the tensor fourfold. A streamed tensor takes all the modes that cost its passes no time.
Shape fused_extents(Call& call, const Bulk& rest, const Shape& shape, std::size_t mode, Index rank,
                    const linalg::Limits& limits) {
  const Index size = rest.size();
  const Index most_rows = linalg::most_fused_rows(call, rest.dtype());
  const Index free_rows = rest.is_streamed() ? linalg::free_gram_rows(call, rest.dtype()) : 0;
  constexpr Index smallest_worthwhile = 1 << 17;
  const Index expected_rank = limits.share ? std::min(limits.max_rank, std::max<Index>(rank, 16)) : limits.max_rank;
  Shape extents{rank * shape[mode]};
  Index rows = extents.front();
  while (size >= smallest_worthwhile && ++mode + 1 < shape.size()) {
    if (rows / 4 >= std::max<Index>(expected_rank, 8) && rows * shape[mode] > free_rows) break;
    if (rest.is_large() && rest.reshaped({rows, shape[mode], -1}).is_cut(1, 1)) break;
    rows *= shape[mode];
    if (rows > most_rows || size / rows < 16 * rows) break;
    extents.push_back(shape[mode]);
  }
  return extents;
}

}  // namespace

std::vector<Tensor> sweep(Call& call, const Bulk& x, Source::Scale scale, linalg::Budget& budget) {
  const Shape& shape = x.shape();
  std::vector<Tensor> cores;
  Bulk rest = x;
  Index rank = 1;
  const auto add_core = [&](const Tensor& basis) {
    cores.push_back(linalg::core_of(call, basis, x.dtype()).reshaped({rank, shape[cores.size()], basis.extent(2)}));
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
    const Shape extents = fused_extents(call, rest, shape, cores.size(), rank, limits);
    call->monitor().begin_stage(0.75, static_cast<double>(rest.bytes()));
    linalg::Truncation truncation = linalg::truncate(
        call, *rest.reshaped({1, element_count(extents), -1}).source(scale), linalg::Schedule::chain(extents), budget);
    std::ranges::for_each(truncation.bases, add_core);
    rest = std::move(truncation.projection);
    rest = rest.settled(call);
    scale = Source::Scale::safe;
  }

  cores.push_back(linalg::remainder(call, rest, x, scale).reshaped({rank, shape.back(), 1}));
  return cores;
}

TensorTrain decompose(const Input& x, const TruncationOptions& options, const Context& context) {
  const auto [cores, accuracy] = linalg::decompose("tt.decompose", x, options, context,
                                                   [](Index order) { return linalg::Method{order - 1, sweep}; });
  return TensorTrain(cores, accuracy);
}

}  // namespace tenfold::tt
