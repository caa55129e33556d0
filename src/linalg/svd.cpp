#include "tenfold/svd.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "linalg/products.hpp"
#include "linalg/scaling.hpp"
#include "linalg/thin_svd.hpp"
#include "linalg/truncate.hpp"

namespace tenfold {
namespace {

using linalg::Source;
using linalg::TensorSource;
using linalg::ThinSvd;

/// The SVD of a (batch, m, n) stack within the budget.
ThinSvd factor(Call& call, const Tensor& matrices, Source::Scale scale, linalg::Budget& budget) {
  if (matrices.extent(1) > matrices.extent(2)) {
    ThinSvd flipped = factor(call, transposed(call.take(matrices)), scale, budget);
    return {transposed(flipped.vh), flipped.s, transposed(flipped.u)};
  }
  TensorSource source(matrices, scale);
  call->monitor().begin_stage(1, source.bytes());
  const linalg::Limits limits = budget.next();
  if (!limits.share && limits.max_rank >= source.rows()) return linalg::thin_svd(call, source, Precision::native);
  const linalg::Truncation truncation = linalg::truncate(call, source, budget);
  TensorSource kept(truncation.projection.tensor());
  ThinSvd result = linalg::thin_svd(call, kept);
  result.u = linalg::multiply(call, truncation.bases.front(), result.u);
  return result;
}

ThinSvd factor_at_any_scale(Call& call, const Tensor& matrices, TruncationOptions options, linalg::Budget& budget) {
  try {
    return factor(call, matrices, Source::Scale::unchecked, budget);
  } catch (const linalg::UnsafeScale&) {
    const linalg::Normalized normalized = linalg::normalize(call, "svd", matrices);
    if (normalized.all_zero && options.max_rank) options.max_rank = 1;
    budget = linalg::Budget("svd", options, matrices.dtype(), 1);
    ThinSvd result = factor(call, normalized.tensor, Source::Scale::safe, budget);
    const std::size_t rank = result.u.extent(2);
    const double largest =
        is_wide(matrices.dtype()) ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
    std::vector<double> values = call.read(result.s);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = std::ldexp(values[i], normalized.exponents[i / rank]);
      require(values[i] <= largest, "svd: the largest singular value overflows ", name(matrices.dtype()));
    }
    result.s = call.write(values);
    return result;
  }
}

}  // namespace

Svd svd(const Tensor& a, const TruncationOptions& options, const Context& context) {
  require(a.order() >= 2, "svd: the input needs at least two modes, got shape ", a.shape());
  require(a.size() > 0, "svd: every extent must be at least 1, got shape ", a.shape());
  linalg::Budget budget("svd", options, a.dtype(), 1);
  const Index m = a.extent(a.order() - 2);
  const Index n = a.extent(a.order() - 1);
  Call call(context, a.device(), options.seed);

  const bool column_major = a.order() == 2 && a.device() == call->device() && a.permuted({1, 0}).is_contiguous();
  const Tensor rows = call.row_major(column_major ? a.permuted({1, 0}) : a);
  ThinSvd factors =
      factor_at_any_scale(call, rows.reshaped({-1, column_major ? n : m, column_major ? m : n}), options, budget);
  if (column_major) factors = {transposed(factors.vh), factors.s, transposed(factors.u)};

  const Index rank = factors.u.extent(2);
  const auto shaped = [&](const Tensor& tensor, DType dtype, const Shape& trailing) {
    Shape shape(a.shape().begin(), a.shape().end() - 2);
    shape.insert(shape.end(), trailing.begin(), trailing.end());
    return call.deliver(tensor, dtype).reshaped(shape);
  };
  Svd result{shaped(factors.u, a.dtype(), {m, rank}), shaped(factors.s, real_part(a.dtype()), {rank}),
             shaped(factors.vh, a.dtype(), {rank, n}), budget.accuracy()};
  call.finish();
  return result;
}

}  // namespace tenfold
