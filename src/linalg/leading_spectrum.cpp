#include "linalg/leading_spectrum.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "linalg/captured_range.hpp"
#include "linalg/dense_spectrum.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/room.hpp"
#include "linalg/scaling.hpp"
#include "linalg/subspace_iteration.hpp"

namespace tenfold::linalg {
namespace {

using Verdict = Choice::Verdict;

/// Whether iterating on the Gram matrix would have found any vector that belongs among the first `rank`.
bool stands_above_gram_noise(const Spectrum& spectrum, Index rank) {
  for (Index entry = 0; entry < spectrum.batch(); ++entry) {
    if (spectrum.share(entry, rank - 1) < gram_noise / 10) return false;
  }
  return true;
}

class SpectrumSearch {
 public:
  SpectrumSearch(Call& call, Source& source, const Limits& limits, bool is_sketch)
      : call_(call),
        source_(source),
        limits_(limits),
        is_sketch_(is_sketch),
        side_(source.rows()),
        dtype_(widened(source.dtype())),
        gram_fits_(side_ <= most_gram_rows(call, dtype_, 7 * source.batch())) {
    // With the rank unknown, start wide only where iterating is cheap beside forming the Gram matrix.
    const Index guess = side_ >= 512 && side_ <= 1280 && !is_complex(dtype_) ? 52 : 20;
    width_ = width_for(std::min({limits.max_rank, side_, limits.share ? guess : side_}));
  }

  Spectrum run() {
    for (const Precision precision : {Precision::native, Precision::wide}) {
      if (auto spectrum = by_passes(precision)) return *spectrum;
      if (auto spectrum = by_gram_matrix(precision)) return *spectrum;
    }
    if (auto spectrum = by_captured_range()) return *spectrum;
    if (!gram_) gram_ = gram_matrix(Precision::wide);
    return refined_spectrum(call_, source_, coarse_ ? *coarse_ : gram_spectrum(call_, *gram_));
  }

 private:
  /// Half as many vectors again as the rank, unless fewer keep the small solves in one launch.
  Index width_for(Index rank) const {
    const Index width = round_up(rank + std::max<Index>(12, rank / 2), 8);
    const Index limit = call_->jacobi_limit(dtype_);
    return rank + 16 <= limit ? std::min(width, limit) : width;
  }

  /// Whether a block of vectors is cheaper than all of them.
  bool narrow() const { return side_ > 64 && 2 * width_ <= side_; }

  /// Gains are judged against the spare vectors.
  bool is_crowded(const Choice& choice) const { return choice.rank + 4 > width_; }

  /// Whether applying A Aᴴ to the block a few times, which takes some 100 more operations, is cheaper than forming it.
  /// A streamed source is better read once, if there is room.
  bool very_narrow() const {
    if (!gram_fits_) return narrow();
    if (source_.is_streamed() && side_ <= 4 * std::max<Index>(512, free_gram_rows(call_, source_.dtype())))
      return false;
    const auto entries = static_cast<double>(source_.batch() * side_ * source_.columns());
    return static_cast<double>((side_ - (is_sketch_ ? 16 : 8) * width_) * (is_complex(dtype_) ? 4 : 1)) * entries >
           100 * call_->traits().flops_per_operation;
  }

  /// Asks first for the least that its eigensolver takes, so that a refusal names a limit that will do.
  Tensor gram_matrix(Precision precision) {
    if (!gram_fits_) call_->claim(5 * source_.batch() * side_ * side_ * size_of(dtype_));
    return checked_gram(call_, source_, precision);
  }

  bool may_resolve(Precision precision, double noise) const {
    if (precision == Precision::wide) return limits_.share.value_or(1) > 2 * noise;
    return !is_wide(source_.dtype()) && !source_.is_streamed() && limits_.share.value_or(1) > 100 * noise;
  }

  /// Iterates, widening the block while `affordable`, until the choice is proven. `steps` go between checks.
  template <typename Affordable>
  std::optional<Spectrum> converge(SubspaceIteration& iteration, const GramOperator& gram, int steps,
                                   const Affordable& affordable, const Limits& limits) {
    for (int round = 0; affordable(); ++round) {
      Spectrum spectrum = iteration.advance(gram, width_, steps + round);
      const Choice choice = choose_rank(spectrum, limits);
      unresolved_ =
          choice.verdict == Verdict::unresolved && gram.noise.offset <= gram_noise ? spectrum.vectors() : Tensor{};
      if (choice.verdict == Verdict::unresolved) break;
      const bool crowded = is_crowded(choice);
      if (choice.verdict == Verdict::proven && !crowded) return spectrum;
      if (crowded || round == 5) {
        width_ = width_for(std::max(choice.rank, width_));
        round = 0;
      }
    }
    return std::nullopt;
  }

  /// Subspace iteration with a pass over the source per step. It first converges on a narrow sketch, after which one
  /// or two passes are enough.
  std::optional<Spectrum> by_passes(Precision precision) {
    // Products are rounded before they are squared, so single precision blurs the vectors far less than the energies.
    const Noise noise{precision == Precision::native ? call_->traits().native_noise : gram_noise, gram_noise};
    if (!very_narrow() || !may_resolve(precision, noise.offset)) return std::nullopt;
    const auto gram_of = [&](Source& matrix, std::vector<double> traces) {
      check_scale(matrix, traces);
      const auto apply = [this, &matrix, precision](const Tensor& block) {
        return apply_gram(call_, matrix, block, precision);
      };
      return GramOperator{apply, std::move(traces), noise};
    };
    const auto affordable = [&] { return very_narrow(); };
    SubspaceIteration iteration(call_, side_, dtype_);
    const Index columns =
        std::min({32 * width_, source_.columns() / 8, widest_sketch(call_, source_.batch() * side_, source_.dtype())});
    const Measured sketched = sketch(call_, source_, round_up(columns, 32));
    const GramOperator exact = gram_of(source_, sketched.energies);
    TensorSource rough(sketched.sum);
    const GramOperator approximate = gram_of(rough, energies(call_, rough));
    const auto fits_sketch = [&] { return affordable() && 2 * width_ <= rough.columns(); };
    Limits strict = limits_;
    strict.measured_later = false;
    const bool warm = converge(iteration, approximate, 2, fits_sketch, strict) ||
                      (limits_.measured_later && converge(iteration, approximate, 2, fits_sketch, limits_));
    if (!warm && fits_sketch() && precision == Precision::native) return std::nullopt;
    unresolved_ = {};
    return converge(iteration, exact, warm ? 0 : 2, affordable, limits_);
  }

  std::optional<Spectrum> by_gram_matrix(Precision precision) {
    // Single precision will do only for a sketch, whose random signs keep rounding errors from adding up.
    const bool native = precision == Precision::native;
    const double blur = native ? call_->traits().native_noise / 8 : gram_noise;
    if (native && !(is_sketch_ && call_->traits().native_gram_is_faster)) return std::nullopt;
    if (very_narrow() || !may_resolve(precision, blur)) return std::nullopt;
    const Tensor gram = gram_matrix(precision);
    if (!native) gram_ = gram;
    if (narrow()) {
      SubspaceIteration iteration(call_, side_, dtype_);
      const auto apply = [&](const Tensor& block) { return multiply(call_, gram, block); };
      auto spectrum =
          converge(iteration, {apply, traces(call_, gram), {blur, blur}}, 3, [&] { return narrow(); }, limits_);
      if (spectrum || narrow()) return spectrum;
    }
    Spectrum spectrum = gram_spectrum(call_, gram, blur);
    if (choose_rank(spectrum, limits_).verdict == Verdict::proven) return spectrum;
    if (!native) coarse_ = std::move(spectrum);
    return std::nullopt;
  }

  /// For tails too small to square: a range that is widened until what it misses no longer matters. A flat tail always
  /// does, so a resident source is also iterated on, from the vectors that its Gram matrix gave or from random ones.
  std::optional<Spectrum> by_captured_range() {
    const bool iterates = source_.large() == nullptr;
    bool warm = iterates && unresolved_.order() > 0 && unresolved_.extent(2) == width_;
    if (!narrow() || (side_ <= 128 && !warm)) return std::nullopt;
    if (source_.scale() == Source::Scale::unchecked) check_scale(source_, energies(call_, source_));
    for (; narrow(); width_ *= 2, warm = false) {
      Tensor block = warm ? std::exchange(unresolved_, {}) : random_range(call_, source_, width_);
      for (int steps = 0; steps < 5; ++steps) {
        CapturedRange range(call_, source_, std::move(block));
        Spectrum bounded = range.bounded();
        const Choice choice = choose_rank(bounded, limits_);
        if (choice.verdict == Verdict::proven) return bounded;
        if (!iterates || is_crowded(choice)) break;
        Spectrum estimated = range.estimated();
        const bool settled = steps >= 2 || (warm && stands_above_gram_noise(estimated, choice.rank));
        if (settled && choose_rank(estimated, limits_).verdict == Verdict::proven) return estimated;
        block = range.image();
      }
    }
    return std::nullopt;
  }

  Call& call_;
  Source& source_;
  Limits limits_;
  bool is_sketch_;
  Index side_;
  DType dtype_;
  bool gram_fits_;
  Index width_;

  /// The float64 Gram matrix and its complete spectrum, once a method has computed them.
  std::optional<Tensor> gram_;
  std::optional<Spectrum> coarse_;

  /// The vectors at which an iteration in double precision stopped for its rounding.
  Tensor unresolved_;
};

}  // namespace

Spectrum leading_spectrum(Call& call, Source& source, Limits limits, bool is_sketch) {
  if (is_sketch) limits.slack_weight = 3;
  return SpectrumSearch(call, source, limits, is_sketch).run();
}

}  // namespace tenfold::linalg
