#include <cstring>
#include <numeric>

#include "core/text.hpp"
#include "fixture.hpp"
#include "permute/schedule.hpp"
#include "tenfold/tenfold.hpp"

namespace tenfold::testing {
namespace {

using namespace permutation;
using Kinds = std::vector<Pass::Kind>;
using enum Pass::Kind;

/// The schoolbook result, for bytes.
std::vector<std::uint8_t> reordered(const std::vector<std::uint8_t>& bytes, const Reordering& reordering) {
  std::vector<std::uint8_t> result(bytes.size());
  const Shape strides = RawTensor(result.data(), 1, reordering.extents).strides();
  for (Index place = 0; place < element_count(reordering.extents); ++place) {
    Index source = 0;
    for (Index rest = place, mode = reordering.order() - 1; mode >= 0; --mode) {
      source += rest % reordering.extents[reordering.axes[mode]] * strides[reordering.axes[mode]];
      rest /= reordering.extents[reordering.axes[mode]];
    }
    std::memcpy(&result[place * reordering.unit], &bytes[source * reordering.unit], reordering.unit);
  }
  return result;
}

std::vector<std::uint8_t> hashed_bytes(Index count) {
  std::vector<std::uint8_t> bytes(count);
  for (Index i = 0; i < count; ++i) bytes[i] = static_cast<std::uint8_t>(random_bits(0, i));
  return bytes;
}

/// Of about `bytes`, with extents that are tiny, powers of two, equal or anything.
Reordering random_reordering(std::mt19937& generator, double bytes) {
  const auto order = static_cast<Index>(2 + generator() % 3 + generator() % 2 * (generator() % 6));
  Reordering result{Shape(order), Shape(order), Index{1} << (generator() % 5)};
  double left = bytes / static_cast<double>(result.unit);
  const unsigned style = generator() % 4;
  for (Index mode = 0; mode < order; ++mode) {
    const double share = mode + 1 == order || style == 0 ? 1 : std::uniform_real_distribution<>(0.1, 1.9)(generator);
    const double extent = std::max(1.0, std::pow(left, share / static_cast<double>(order - mode)));
    result.extents[mode] = style == 0 && mode > 0 ? result.extents[0]
                           : style == 1           ? Index{1} << std::ilogb(extent)
                                                  : std::lround(extent);
    left /= static_cast<double>(result.extents[mode]);
  }
  std::ranges::shuffle(result.extents, generator);
  std::iota(result.axes.begin(), result.axes.end(), 0);
  while (std::ranges::is_sorted(result.axes)) std::ranges::shuffle(result.axes, generator);
  return result;
}

Plan plan_for(const Reordering& reordering, Index on_chip_bytes) {
  return plan_in_place(reordering.simplified(), {scratch_allowance(reordering.bytes()), on_chip_bytes});
}

Kinds kinds_for(const Shape& extents, const Shape& axes) {
  Kinds kinds;
  for (const Pass& pass : plan_for({extents, axes, 4}, 14 << 20).passes) kinds.push_back(pass.kind);
  return kinds;
}

TEST(Planner, DropsUnitModesAndMergesNeighbours) {
  EXPECT_EQ((Reordering{{2, 1, 3, 5, 7, 11}, {3, 4, 1, 0, 2, 5}, 4}.simplified()), (Reordering{{6, 35}, {1, 0}, 44}));
  EXPECT_EQ((Reordering{{5, 1, 3}, {1, 0, 2}, 2}.simplified()), (Reordering{{}, {}, 30}));
  EXPECT_EQ((Reordering{{1, 1}, {1, 0}, 8}.simplified()), (Reordering{{}, {}, 8}));
}

TEST(Planner, PicksTheShortestChain) {
  EXPECT_EQ(kinds_for({1, 7000, 1}, {2, 1, 0}), Kinds{});
  EXPECT_EQ(kinds_for({900, 1100, 900}, {2, 1, 0}), Kinds{mirror});
  EXPECT_EQ(kinds_for({30, 30, 900}, {2, 0, 1}), Kinds{mirror});
  EXPECT_EQ(kinds_for({907, 911, 919}, {0, 2, 1}), Kinds{slabs});
  EXPECT_EQ(kinds_for({907, 911, 919}, {1, 0, 2}), Kinds{vectors});
  EXPECT_EQ(kinds_for({907, 911, 919}, {1, 2, 0}), (Kinds{vectors, slabs}));
  EXPECT_EQ(kinds_for({907, 911, 919}, {2, 1, 0}), (Kinds{vectors, slabs, vectors}));
  EXPECT_EQ(kinds_for({100000000, 2}, {1, 0}), (Kinds{slabs, vectors}));
  EXPECT_EQ(plan_for({{100000007, 2}, {1, 0}, 4}, 14 << 20).peels.size(), 1U);
}

TEST(Planner, KeepsScratchUnderItsLimits) {
  std::mt19937 generator(3);
  for (int trial = 0; trial < 6000; ++trial) {
    const Reordering reordering = random_reordering(generator, std::exp2(26.5 + trial % 12));
    if (reordering.bytes() < 64 << 20) continue;
    const Plan plan = plan_for(reordering, trial / 12 % 2 * (14 << 20));
    EXPECT_LE(plan.scratch_bytes(), reordering.bytes() / (reordering.bytes() < Index{2} << 30U ? 50 : 200))
        << text(reordering.extents, reordering.axes, reordering.unit);
  }
}

TENFOLD_TEST_SUITE(Permutation);

// Small limits give small tensors the chains of large ones. The dtype only varies the seed.
TEST_P(Permutation, EveryKindOfChainIsExact) {
  std::mt19937 generator(static_cast<unsigned>(dtype()));
  for (int trial = 0; trial < 60; ++trial) {
    const Reordering reordering = random_reordering(generator, std::exp2(16 + trial % 6));
    std::vector<std::uint8_t> bytes = hashed_bytes(reordering.bytes());
    const std::vector<std::uint8_t> expected = reordered(bytes, reordering);
    const RawTensor host(bytes.data(), reordering.unit, reordering.extents);
    const RawTensor x = call().resident(host);
    const std::string name = text(reordering.extents, reordering.axes, reordering.unit);
    EXPECT_EQ(std::memcmp(call().deliver(permute(x, reordering.axes)).data(), expected.data(), bytes.size()), 0)
        << name;
    Limits limits{1 << 19, call()->traits().on_chip_bytes};
    limits.packing =
        std::exp2(12 + trial % 7) / static_cast<double>(std::max(limits.scratch_bytes, limits.on_chip_bytes));
    Schedule(call(), x, reordering, limits).run();
    call().deliver_into(x, host);
    EXPECT_TRUE(bytes == expected) << name;
  }
}

TEST_P(Permutation, KeepsTheDtypeAndRefusesBeforeWriting) {
  const Reference a = random({5, 6, 7});
  const auto expected = Reference::of({7, 5, 6}, [&](Index k, Index i, Index j) { return a(i, j, k); });
  const Tensor x = put(a, dtype());
  EXPECT_EQ(get(permute(x, {-1, 0, 1})).distance(expected), 0);
  EXPECT_THROW(permute_inplace(x, {0, 1, 1}), InvalidArgument);
  EXPECT_THROW(permute_inplace(x.sliced(1, {0, 5}), {2, 0, 1}), InvalidArgument);
  EXPECT_THROW(permute_inplace(x, {2, 0, 1}, {.cancelled = [] { return true; }}), Cancelled);
  const Tensor y = permute_inplace(x, {2, 0, 1});
  EXPECT_EQ(y.data(), x.data());
  EXPECT_EQ(get(y).distance(expected), 0);
}

}  // namespace
}  // namespace tenfold::testing
