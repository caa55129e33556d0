// Left singular vectors depend on A only through A Aᴴ. So the engine solves the problem on a small stand-in with
// (nearly) the same Gram matrix, and reads A once more to project it. Stand-ins are tried from the cheapest up.

#include "linalg/truncate.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "linalg/dense_spectrum.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/passes.hpp"
#include "linalg/plan.hpp"
#include "linalg/products.hpp"
#include "linalg/room.hpp"
#include "linalg/scaling.hpp"

namespace tenfold::linalg {
namespace {

/// What the projection is for: it is the result, or the image from which a tall matrix's basis is made.
enum class Purpose : std::uint8_t { result, image };

/// ‖A‖² - ‖Uᴴ A‖², or the residual itself where that difference cancels.
std::vector<Loss> true_losses(Call& call, Source& source, const Tensor& basis, const std::vector<double>& totals,
                              const Projected& kept, double noise, double epsilon) {
  std::vector<double> lost(totals.size());
  bool cancels = false;
  for (std::size_t entry = 0; entry < totals.size(); ++entry) {
    lost[entry] = std::max(0.0, totals[entry] - kept.energies[entry]);
    cancels = cancels || (totals[entry] > 0 && !resolved(lost[entry] / totals[entry], noise, epsilon));
  }
  if (!kept.residuals.empty()) {
    lost = kept.residuals;
    cancels = true;
  } else if (cancels) {
    lost = kept.slabs.is_large()
               ? project(call, source, basis, {.dtype = kept.slabs.dtype(), .residual = true}).residuals
               : residual(call, source, basis, kept.slabs.tensor());
  }
  std::vector<Loss> losses(totals.size());
  for (std::size_t entry = 0; entry < totals.size(); ++entry) {
    if (totals[entry] > 0)
      losses[entry] = {lost[entry] / totals[entry], lost[entry] / totals[entry] + (cancels ? 0 : noise)};
  }
  return losses;
}

Loss loss_of(double kept, double lost) {
  const double share = lost > 0 ? lost / (kept + lost) : 0;
  return {share, share};
}

class Engine {
 public:
  Engine(Call& call, Source& source, const Schedule& schedule, Budget& budget, Purpose purpose)
      : call_(call),
        source_(source),
        schedule_(schedule),
        budget_(budget),
        purpose_(purpose),
        is_large_(source.large() != nullptr),
        prefers_gram_(source.is_streamed() && source.rows() <= most_gram_rows(call, source.dtype())) {}

  Truncation run() {
    for (Index width = first_sketch_width(); sketch_pays(width); width *= 4) {
      const Measured sketched = sketch(call_, source_, width);
      check_scale(source_, sketched.energies);
      TensorSource stand_in(sketched.sum);
      const Plan plan = make_plan(call_, stand_in, schedule_, budget_, {.sketch_width = width}, sketched.energies);
      if (auto truncation = verified(plan, sketched.energies)) return *truncation;
      if (plan.coherent || prefers_gram_) break;  // a wider sketch might fail too, at one more read
    }
    Plan plan = schedule_.steps.size() == 1
                    ? make_plan(call_, source_, schedule_, budget_, {.measured_later = is_large_})
                    : plan_on_gram_root();
    if (changes_nothing(plan)) {
      coupling_.reset();
      plan.bases = {identities(call_, source_.batch(), source_.rows(), widened(source_.dtype()))};
      return accept(plan, is_large_ ? source_.large()->bulk() : source_.whole(call_));
    }
    precision_ = native_suffices(plan) ? Precision::native : Precision::wide;
    const bool measures = purpose_ == Purpose::result && needs_residual(plan);
    const Projected kept = projected(plan, measures, measures);
    if (measures) plan.losses = {loss_of(kept.energies.front(), kept.residuals.front())};
    return accept(plan, kept.slabs);
  }

  /// The precision that was enough for the projection.
  Precision precision() const { return precision_; }

  /// (A - U B) Bᴴ and ‖A - U B‖², if the image of a large source took a pass.
  const std::optional<Measured>& coupling() const { return coupling_; }

 private:
  DType projection_dtype() const { return purpose_ == Purpose::image ? widened(source_.dtype()) : source_.dtype(); }

  Projected projected(const Plan& plan, bool measure, bool residual) {
    const bool couples = is_large_ && purpose_ == Purpose::image;
    Projected kept = project(call_, source_, plan.product_of_bases,
                             {projection_dtype(), precision_, measure, residual || couples, plan.kept, couples});
    if (couples) coupling_ = {kept.coupling, kept.residuals};
    return kept;
  }

  /// Whether the loss of a large source is so small that only its residual can tell it, which must not cost a pass.
  bool needs_residual(const Plan& plan) const {
    const double each = worst(plan.losses).estimate / static_cast<double>(2 * schedule_.steps.size());
    return is_large_ && !resolved(each, gram_noise, budget_.next().epsilon);
  }

  /// With 192 columns per rank, a sketch's vectors discard about 0.7% more than exact ones. Under `tol` the rank is a
  /// guess. It is lower where memory is short, and for shards that hold their data, as they wait for the sketch's
  /// solve.
  Index first_sketch_width() const {
    const Limits limits = budget_.next();
    const Index guess = is_large_ && !source_.is_streamed() ? 16 : 64;
    const Index rank = std::min(limits.max_rank, limits.share ? std::min(guess, source_.rows() / 4) : source_.rows());
    const Index fitting = limits.share ? widest_fitting_sketch() / 256 * 256 : 192 * rank + 2048;
    return round_up(std::max({std::min(192 * rank + 2048, fitting), 4 * source_.rows(), Index{4096}}), 256);
  }

  Index widest_fitting_sketch() const {
    return widest_sketch(call_, source_.batch() * source_.rows(), source_.dtype());
  }

  /// Up to 64 rows, an exact Gram matrix costs little more than the read. Above, the sketch's must cost a third or
  /// less.
  bool sketch_pays(Index width) const {
    const Index least_ratio = !is_wide(source_.dtype()) && call_->traits().native_gram_is_faster ? 2 : 3;
    const Index free_rows = std::max<Index>(64, prefers_gram_ ? free_gram_rows(call_, source_.dtype()) : 0);
    if (width > widest_fitting_sketch()) return false;
    return source_.rows() > free_rows && least_ratio * width <= source_.columns();
  }

  Plan plan_on_gram_root() {
    const Tensor gram = checked_gram(call_, source_);
    if (budget_.next().share.value_or(1) > 2 * gram_noise) {
      TensorSource root(gram_root(call_, gram));
      if (Plan plan = make_plan(call_, root, schedule_, budget_, {.noise = gram_noise, .measured_later = is_large_});
          plan.usable)
        return plan;
    }
    const Spectrum spectrum = refined_spectrum(call_, source_, gram_spectrum(call_, gram));
    std::vector<double> singular_values = spectrum.values();
    for (double& value : singular_values) value = std::sqrt(value);
    const Tensor rows = call_.copy(transposed(spectrum.vectors()), gram.dtype());
    call_->scale(rows.reshaped({1, -1, source_.rows()}), call_.write(singular_values));
    TensorSource root(call_.copy(transposed(rows), gram.dtype()));
    return make_plan(call_, root, schedule_, budget_, {});
  }

  /// The projection measures the plan's true loss, which must keep to the budget and be near the predicted optimum.
  std::optional<Truncation> verified(Plan plan, const std::vector<double>& energies) {
    if (!plan.usable) return std::nullopt;

    const bool native =
        native_suffices(plan) && worst(plan.losses).bound + call_->traits().native_noise <= plan.allowed.value_or(1);
    precision_ = native ? Precision::native : Precision::wide;
    const Projected kept = projected(plan, true, needs_residual(plan));
    plan.losses = true_losses(call_, source_, plan.product_of_bases, energies, kept,
                              native ? call_->traits().native_noise : gram_noise, budget_.next().epsilon);

    if (worst(plan.losses).bound > plan.allowed.value_or(HUGE_VAL)) return std::nullopt;
    const bool judged_by_error = plan.reaches_max_rank || !plan.allowed;
    // An image improves on its vectors, so their loss gives the final error only if little is left to gain.
    const double leeway = judged_by_error ? 1 : 1.06;
    for (Index entry = 0; (judged_by_error || purpose_ == Purpose::image) && entry < source_.batch(); ++entry) {
      if (!near_optimal(plan.losses[entry].estimate, leeway * plan.optima[entry], budget_.next().epsilon))
        return std::nullopt;
    }
    return accept(plan, kept.slabs);
  }

  /// Whether the plan keeps every row, so that the source itself can serve as the projection.
  bool changes_nothing(const Plan& plan) const {
    return schedule_.steps.size() == 1 && plan.product_of_bases.extent(2) == source_.rows() &&
           projection_dtype() == source_.dtype() && (is_large_ || source_.whole(call_).is_contiguous());
  }

  bool native_suffices(const Plan& plan) const {
    const double smallest = std::ranges::min(plan.losses, {}, &Loss::estimate).estimate;
    return !is_wide(source_.dtype()) && smallest >= 14 * call_->traits().native_noise;
  }

  Truncation accept(const Plan& plan, const Bulk& projection) {
    budget_.spend(worst(plan.losses), std::ssize(schedule_.steps));
    return {plan.bases, projection, plan.losses};
  }

  Call& call_;
  Source& source_;
  const Schedule& schedule_;
  Budget& budget_;
  Purpose purpose_;
  bool is_large_;

  /// Whether reads are dear, and there is room for the Gram matrix, which takes one and cannot fail.
  bool prefers_gram_;
  Precision precision_ = Precision::wide;
  std::optional<Measured> coupling_;
};

/// Finds the right subspace V on the short side, and takes the span of A V. That loses no more than V did.
Truncation truncate_tall(Call& call, Source& source, Budget& budget) {
  Tensor matrices = source.whole(call);
  if (source.layout() == Source::Slabs::side_by_side) {
    matrices = call.copy(matrices.permuted({1, 0, 2}), source.dtype()).reshaped({1, source.rows(), -1});
  }
  TensorSource flipped(transposed(matrices), source.scale());
  const Schedule schedule = Schedule::chain({flipped.rows()});
  Engine engine(call, flipped, schedule, budget, Purpose::image);
  const Truncation image = engine.run();
  // An image of every column may be the matrix itself, whose columns are far from orthogonal.
  const Tensor span = transposed(image.projection.tensor());
  const Tensor basis = span.extent(2) == flipped.rows() ? stable_orthonormalize(call, span, source.dtype())
                                                        : orthonormalize(call, span, source.dtype());
  return {{basis}, project(call, source, basis, {source.dtype(), engine.precision()}).slabs, image.losses};
}

/// D Ū, from D times the conjugate of U R, unless R is too near singular.
std::optional<Measured> uncoupled(Call& call, const std::optional<Measured>& coupling, const Tensor& triangle) {
  if (!coupling) return std::nullopt;
  const Tensor inverse = call->invert(triangle);
  if (!(squared_norm(call, triangle) * squared_norm(call, inverse) < 1e20)) return std::nullopt;
  return Measured{multiply(call, coupling->sum, {inverse, true}), coupling->energies};
}

/// As `truncate_tall`, where only whole rows can be read. A V = U R gives the projection as R Vᴴ, but for what the span
/// of A V gains over V. The pass that forms A V tells that too, or else one more does.
Truncation truncate_large_tall(Call& call, LargeSource& source, Budget& budget) {
  LargeSource flipped = source.flipped(call);
  const Schedule schedule = Schedule::chain({flipped.rows()});
  Budget trial = budget;
  Engine engine(call, flipped, schedule, trial, Purpose::image);
  Truncation image = engine.run();
  Tensor span = std::exchange(image.projection, {}).permuted(call, {0, 2, 1}).resident(call);
  const Tensor basis = stable_orthonormalize(call, span);
  const Tensor triangle = multiply(call, adjoint(basis), std::exchange(span, {}));
  const Tensor rows = multiply(call, image.bases.front(), transposed(triangle));
  std::optional<Measured> gained = uncoupled(call, engine.coupling(), triangle);
  if (!gained) gained = correction(call, flipped, basis, rows);
  call->add(gained->sum, rows, 1);
  const Loss loss =
      loss_of(squared_norm(call, rows), std::max(0.0, gained->energies.front() - squared_norm(call, gained->sum)));
  budget.spend(loss);
  const Tensor slabs = rows.reshaped({source.slabs(), source.slab_columns(), -1});
  return {{basis}, call.copy(transposed(slabs), source.dtype()), {loss}};
}

}  // namespace

Truncation truncate(Call& call, Source& source, const Schedule& schedule, Budget& budget) {
  const bool tall = source.rows() > source.columns();
  if (LargeSource* large = source.large())
    return tall ? truncate_large_tall(call, *large, budget)
                : Engine(call, source, schedule, budget, Purpose::result).run();
  Truncation result =
      tall ? truncate_tall(call, source, budget) : Engine(call, source, schedule, budget, Purpose::result).run();
  // The rounding of long sums shows only if next to nothing was discarded.
  const double rounding = static_cast<double>(source.rows()) * epsilon(DType::float64);
  const bool long_sums = has_long_sums(source) && schedule.steps.size() == 1;
  if (long_sums && result.projection.extent(1) < source.rows() && budget.accuracy().error < rounding) {
    refine_projection(call, source, result.bases.front(), result.projection.tensor());
  }
  return result;
}

Tensor project_onto(Call& call, Source& source, const Tensor& basis, Budget& budget) {
  const Projected kept = project(call, source, basis, {.dtype = source.dtype(), .measure = true});
  budget.spend(
      worst(true_losses(call, source, basis, energies(call, source), kept, gram_noise, budget.next().epsilon)));
  return kept.slabs.tensor();
}

}  // namespace tenfold::linalg
