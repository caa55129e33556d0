#include <cmath>
#include <random>

#include "fixture.hpp"
#include "stream/cut.hpp"
#include "tenfold/tenfold.hpp"

namespace tenfold::testing {
namespace {

constexpr Index limit = Index{8} << 20U;

/// Whether boxes cover each entry of a tensor of order 3 once.
bool partitions(const Shape& shape, const std::vector<stream::Box>& boxes) {
  std::vector<int> covered(element_count(shape));
  for (const stream::Box& box : boxes) {
    for (Index i = box[0].start; i < box[0].start + box[0].count; ++i) {
      for (Index j = box[1].start; j < box[1].start + box[1].count; ++j) {
        for (Index k = box[2].start; k < box[2].start + box[2].count; ++k)
          ++covered.at((i * shape[1] + j) * shape[2] + k);
      }
    }
  }
  return std::ranges::count(covered, 1) == std::ssize(covered);
}

TEST(Boxes, TilingsAndCutsCoverEachEntryOnce) {
  std::mt19937_64 generator(1);
  const auto up_to = [&](Index most) { return std::uniform_int_distribution<Index>(1, most)(generator); };
  for (int trial = 0; trial < 300; ++trial) {
    const Shape shape{up_to(9), up_to(70), up_to(9)};
    const Shape unit{up_to(3), up_to(3), up_to(12)};
    const Index most = up_to(600);
    Shape order{0, 1, 2};
    std::ranges::shuffle(order, generator);
    const stream::Tiling tiling(stream::whole_box(shape), order, unit, most);
    std::vector<stream::Box> blocks(tiling.count());
    for (Index block = 0; block < tiling.count(); ++block) blocks[block] = tiling[block];
    EXPECT_TRUE(partitions(shape, blocks));
    EXPECT_LE(element_count(tiling.extents()), std::max(most, element_count(unit)));

    const stream::Cut cut = stream::even_cut(shape, {order[0], order[1]}, static_cast<int>(up_to(20)));
    EXPECT_TRUE(partitions(shape, cut));
    EXPECT_TRUE(stream::keeps_whole(cut, shape, {order[2]}));
  }
}

/// 61 mixtures of two matrices, which is too much for the limit to hold whole.
Reference low_rank(const Reference& pair) {
  return Reference::of({61, pair.shape[1], pair.shape[2]}, [&](Index i, Index j, Index k) {
    return pair(0, j, k) + std::cos(static_cast<double>(i)) * pair(1, j, k);
  });
}

TENFOLD_TEST_SUITE(Streaming);

TEST_P(Streaming, DecomposesWithinALimit) {
  const Reference x = low_rank(random({2, 70, 3}) * random({1, 3, 83}));
  const Tensor input = put(x, dtype());
  Usage usage;
  const Context context{.memory_limit = limit, .usage = &usage};
  const TruncationOptions options{.tol = 1e-4};
  EXPECT_LT(get(full(ht::decompose(input, options, context), context)).distance(x), 1e-4);
  EXPECT_LT(get(full(tucker::decompose(input.permuted({1, 0, 2}), options, context)).permuted({1, 0, 2})).distance(x),
            1e-4);
  EXPECT_EQ(usage.reads, 2);
  EXPECT_GT(usage.peak_bytes, 0);
  EXPECT_LE(usage.peak_bytes, limit);
  EXPECT_LT(get(tubal::full(tubal::compress(input, options, context), context)).distance(x), 1e-4);
  EXPECT_THROW(tt::decompose(input, options, {.memory_limit = 1000}), OutOfMemory);
}

TEST_P(Streaming, ReadsBoxesInTheOrderOfStorage) {
  const Reference x = low_rank(random({2, 70, 3}) * random({1, 3, 83}));
  const Context on_host;
  Call host(on_host, Device::cpu());
  const Tensor stored = Call(on_host, device()).to_host(put(x, dtype()));
  Index entries = 0;
  Reader reader{stored.shape(),
                dtype(),
                [&](const stream::Box& box, const Tensor& to) {
                  EXPECT_TRUE(to.permuted({2, 0, 1}).is_contiguous());
                  host->copy(stream::part_of(stored, box), to);
                  entries += to.size();
                },
                {2, 0, 1}};
  reader.home = device();
  Usage usage;
  const auto train = tt::decompose(reader, {.tol = 1e-4}, {.memory_limit = limit, .usage = &usage});
  EXPECT_EQ(train.device(), device());
  EXPECT_LT(get(full(train)).distance(x), 1e-4);
  EXPECT_EQ(entries, usage.reads * stored.size());

  reader.memory_order = {0, 0, 1};
  EXPECT_THROW(tt::decompose(reader, {.tol = 1e-4}), InvalidArgument);
}

}  // namespace
}  // namespace tenfold::testing
