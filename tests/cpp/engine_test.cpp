#include "fixture.hpp"
#include "linalg/dense_spectrum.hpp"
#include "linalg/leverage.hpp"
#include "linalg/passes.hpp"
#include "linalg/truncate.hpp"

namespace tenfold::testing {
namespace {

using linalg::Source;

TENFOLD_TEST_SUITE(Engine);

/// Serves its columns a few at a time, as a stream from disk would, and counts its passes.
class Blocks final : public Source {
 public:
  Blocks(Tensor slabs, Slabs layout)
      : Source(slabs.shape(), slabs.dtype(), layout, Scale::unchecked), data_(std::move(slabs)) {}

  Tensor whole(Call& /*call*/) override { return data_; }
  int passes() const { return passes_; }

 private:
  void read(Call& /*call*/, const Visitor& visit) override {
    ++passes_;
    const Index width = 1 + slab_columns() / 3;
    for (Index first = 0; first < slab_columns(); first += width) {
      const Range range{first, std::min(width, slab_columns() - first)};
      visit(data_.sliced(2, range), range);
    }
  }

  Tensor data_;
  int passes_ = 0;
};

/// signal + 0.01 noise, entry by entry.
Reference noisy(const Reference& signal, const Reference& noise) {
  return Reference::of(signal.shape,
                       [&](Index b, Index i, Index j) { return signal(b, i, j) + 0.01 * noise(b, i, j); });
}

TEST_P(Engine, FindsAPlantedRankInAnyUnfoldingFromBlocks) {
  for (const Shape& shape : {Shape{1, 20, 300}, Shape{7, 90, 31}, Shape{3, 200, 5}, Shape{1, 80, 20000}}) {
    const Reference a = noisy(random({1, shape[1], 4}) * random({shape[0], 4, shape[2]}), random(shape));
    Blocks source(put(a, dtype()), Source::Slabs::side_by_side);
    linalg::Budget budget("test", {.tol = 0.02}, dtype(), 1);
    const linalg::Truncation truncation = linalg::truncate(call(), source, budget);
    EXPECT_EQ(truncation.projection.shape(), (Shape{shape[0], 4, shape[2]}));
    const double error = (get(truncation.bases.front()) * get(truncation.projection.tensor())).distance(a);
    EXPECT_LT(error, 0.02);
    EXPECT_NEAR(budget.accuracy().error / error, 1, 0.01);
    EXPECT_LE(source.passes(), 2);
  }
}

TEST_P(Engine, LeverageIsAColumnsShareOfTheLeadingSubspace) {
  // The first row spreads over 100 columns, and the second over 4 others. A rotation changes neither.
  const Reference rows =
      Reference::of({1, 2, 104}, [](Index, Index i, Index j) { return (j >= 100) == (i == 1) ? 1.0 : 0.0; });
  const Number sine = is_complex(dtype()) ? Number(0, 0.6) : 0.6;
  const Reference rotation = Reference::of({1, 2, 2}, [&](Index, Index i, Index j) {
    return i == j ? 0.8 : i < j ? sine : -std::conj(sine);
  });
  linalg::TensorSource source(put(rotation * rows, dtype()));
  const linalg::Spectrum spectrum = linalg::gram_spectrum(call(), linalg::gram(call(), source));
  EXPECT_NEAR(linalg::largest_leverage(call(), source, spectrum, 1), 0.01, 1e-6);
  EXPECT_NEAR(linalg::largest_leverage(call(), source, spectrum, 2), 0.25, 1e-6);
}

TEST_P(Engine, TruncatesSeveralModesInTwoPasses) {
  const Reference a = noisy(random({1, 48, 2}) * random({1, 2, 900}), random({1, 48, 900}));
  Blocks source(put(a, dtype()), Source::Slabs::batch);
  linalg::Budget budget("test", {.tol = 0.03}, dtype(), 3);
  const linalg::Truncation truncation = linalg::truncate(call(), source, linalg::Schedule::chain({4, 3, 4}), budget);
  ASSERT_EQ(truncation.bases.size(), 3U);
  EXPECT_EQ(truncation.bases[2].shape(), (Shape{1, 4 * truncation.bases[1].extent(2), 2}));
  EXPECT_NEAR(get(truncation.projection.tensor()).energy() / a.energy(), 1 - std::pow(budget.accuracy().error, 2),
              1e-6);
  EXPECT_EQ(source.passes(), 2);
}

}  // namespace
}  // namespace tenfold::testing
