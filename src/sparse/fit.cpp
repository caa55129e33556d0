#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "sparse/training.hpp"

namespace tenfold::sparse {
namespace {

constexpr Index max_rank = 1024;
constexpr Index max_count = INT32_MAX - 1;

void check_input(const SparseTensor& x) {
  const Index order = std::ssize(x.shape);
  require(order >= 2 && order <= max_order, "fit: the order must be from 2 to ", max_order, ", got ", order);
  require_entries("fit", x);
  const Index count = x.values.size();
  require(count > 0 && count <= max_count, "fit: there must be from 1 to ", max_count, " entries, got ", count);
  require(std::ranges::min(x.shape) > 0, "fit: extents must be positive, got shape ", x.shape);
}

Method check_options(const FitOptions& options, Index core_rank) {
  require(options.rank >= 1 && options.rank <= max_rank, "fit: rank must be from 1 to ", max_rank, ", got ",
          options.rank);
  require(core_rank >= 1 && core_rank <= max_core_rank, "fit: core_rank, which is rank by default, must be from 1 to ",
          max_core_rank, ", got ", core_rank);
  const bool solvable = core_rank <= max_least_squares_rank;
  const Method method = options.method.value_or(solvable && !options.step ? Method::als : Method::sgd);
  require(method == Method::sgd || solvable, "fit: method als takes a core_rank of at most ", max_least_squares_rank,
          ", got ", core_rank);
  require(method == Method::sgd || !options.step, "fit: step is for method sgd");
  require(options.step.value_or(1) > 0 && std::isfinite(options.step.value_or(1)), "fit: step must be positive, got ",
          options.step.value_or(1));
  require(options.epochs.value_or(1) >= 1, "fit: epochs must be at least 1, got ", options.epochs.value_or(1));
  return method;
}

/// A host may grant memory that it does not have, and end the process once it is used.
void check_memory(const Call& call, const SparseTensor& x, Index rank, Index core_rank) {
  // For each index: the factor, the bias and their table, and a row number and the unknowns on the way there.
  const Index per_index = (rank + core_rank + 2) * x.values.element_size() + 4 * (core_rank + 2);
  double bytes = 0;
  for (const Index extent : x.shape) bytes += static_cast<double>(extent) * static_cast<double>(per_index);
  call.require_capacity(bytes, text("the factors of a tensor of shape ", x.shape));
  require(std::ranges::max(x.shape) <= max_count, "fit: an extent can be at most ", max_count, ", got shape ", x.shape);
}

/// Splits each C into a factor with white columns and a core matrix, in the units and dtype of the values.
Model model_of(Session& session, const SparseTensor& x, const Entries& entries, const Estimate& estimate, Index rank,
               const Context& context) {
  Call& call = session.call;
  const DType dtype = x.values.dtype();
  const int core_rank = estimate.core_rank();
  const double unit = std::pow(entries.deviation, 1 / static_cast<double>(entries.order()));
  std::vector<Tensor> biases;
  std::vector<Tensor> factors;
  std::vector<Tensor> cores;
  for (Index mode = 0; mode < entries.order(); ++mode) {
    const Index extent = x.shape[mode];
    const Tensor unseen = estimate.unseen_row(mode).write(call);
    const Tensor unknowns = call->allocate({1, extent, core_rank + 1}, DType::float32);
    session.operations->for_each(unknowns.size(), Expand{{{estimate.tables()[mode].data<float>()}, core_rank},
                                                         core_rank + 1,
                                                         first_of(entries.row_of_index[mode]),
                                                         unseen.data<double>(),
                                                         unknowns.data<float>()});
    const Tensor bias = call.copy(columns_of(unknowns, 0, 1), dtype).reshaped({1, 1, extent});
    call->scale(bias, call.write({entries.deviation}));
    biases.push_back(call.deliver(bias, dtype).reshaped({extent}));

    const SmallEigenpairs axes(estimate.cache_moments(mode));
    const auto padded = [&](double power, double factor) {
      const SmallMatrix scaled = axes.vectors.scaled_columns(axes.values, power);
      return SmallMatrix(core_rank, rank, [&](Index r, Index j) { return j < core_rank ? factor * scaled(r, j) : 0; });
    };
    const Tensor factor = call->allocate({1, extent, rank}, dtype);
    call->product(columns_of(unknowns, 1, core_rank), padded(-0.5, 1).write(call), factor, {});
    factors.push_back(call.deliver(factor, dtype).reshaped({extent, rank}));
    cores.push_back(call.deliver(padded(0.5, unit).transposed().write(call), dtype).reshaped({rank, core_rank}));
  }
  call.finish();
  return {entries.mean, std::move(biases), std::move(factors), std::move(cores), {.stream = context.stream}};
}

}  // namespace

Fit fit(const SparseTensor& x, const FitOptions& options, const Context& context) {
  check_input(x);
  const Method method = check_options(options, options.core_rank.value_or(options.rank));
  const auto core_rank = static_cast<int>(options.core_rank.value_or(options.rank));
  Session session(context, x.values.device(), options.seed);
  check_memory(session.call, x, options.rank, core_rank);

  const Entries entries(session, x);
  auto optimizer = method == Method::als ? least_squares(session, entries, core_rank)
                                         : gradient_descent(session, entries, core_rank, options.step);
  std::vector<std::vector<int>> slice_starts(entries.order());
  for (Index mode = 0; mode < entries.order(); ++mode) slice_starts[mode] = optimizer->slice_starts(mode);
  Trained trained = train(session, entries, *optimizer,
                          Estimate(session, entries, slice_starts, options.rank, core_rank), options.epochs);
  optimizer.reset();
  return {model_of(session, x, entries, trained.estimate, options.rank, context), method, std::move(trained.history),
          trained.best_epoch};
}

}  // namespace tenfold::sparse
