#include "fixture.hpp"
#include "tenfold/tenfold.hpp"

namespace tenfold::testing {
namespace {

TENFOLD_TEST_SUITE(Api);

TEST_P(Api, DecomposesAndSlicesWhereTheInputLives) {
  const Reference x = random({5, 6, 7});
  const tt::TensorTrain train = tt::decompose(put(x, dtype()), {.max_rank = 100});
  EXPECT_EQ(train.device(), device());
  EXPECT_EQ(train.ranks(), (Shape{5, 7}));
  EXPECT_LT(get(tt::full(train)).distance(x), 20 * epsilon(dtype()));
  const auto part = Reference::of({1, 6, 3}, [&](Index, Index j, Index k) { return x(2, j, 6 - 2 * k); });
  EXPECT_LT(get(tt::slice(train, {{2, 1}, {0, 6}, {6, 3, -2}})).distance(part), 20 * epsilon(dtype()));
  EXPECT_THROW(tt::slice(train, {{2, 1}, {1, 6}, {0, 1}}), InvalidArgument);
}

TEST_P(Api, TreesAndTrainsShareTheirArithmetic) {
  const Reference x = random({5, 6, 7});
  const Tensor input = put(x, dtype());
  const std::vector<Network> formats{tt::decompose(input, {.max_rank = 100}),
                                     ht::decompose(input, {{2, 0}, 1}, {.max_rank = 100})};
  for (const Network& a : formats) {
    const Network rounded = round(subtract(add(a, scale(a, 2)), scale(a, 2)), {.tol = 1e-5});
    EXPECT_EQ(rounded.ranks(), a.ranks());
    EXPECT_LT(get(full(orthogonalize(rounded))).distance(x), 100 * epsilon(dtype()));
    EXPECT_NEAR(dot(a, a).real() / x.energy(), 1, 1e-5);
    EXPECT_NEAR(norm(a) / std::sqrt(x.energy()), 1, 1e-5);
    const Tensor values = entries(multiply(a, a), Shape{1, 2, 3, 4, 0, -1}).reshaped({1, 1, 2});
    EXPECT_NEAR(std::abs(get(values)(0, 0, 1) - x(4, 0, 6) * x(4, 0, 6)), 0, 1e-4);
    EXPECT_THROW(entries(a, Shape{1, 6, 3}), InvalidArgument);
  }
  EXPECT_THROW(add(formats[0], formats[1]), InvalidArgument);
  EXPECT_LT(get(full(tucker::decompose(input, {.max_rank = 100}))).distance(x), 20 * epsilon(dtype()));
}

TEST_P(Api, SketchesAMiddleMode) {
  const Reference x = random({1, 70, 3}) * random({101, 3, 131});
  const tucker::Tucker result = tucker::decompose(put(x, dtype()), {.tol = 1e-2});
  EXPECT_EQ(result.ranks()[1], 3);
  EXPECT_LT(get(full(result)).distance(x), 1e-2);
}

TEST_P(Api, ReportsProgressAndCanBeCancelled) {
  const Tensor x = put(random({20, 20, 20}), dtype());
  std::vector<double> seen;
  tt::decompose(x, {.tol = 0.5}, {.progress = [&](double share) { seen.push_back(share); }});
  EXPECT_TRUE(std::ranges::is_sorted(seen));
  EXPECT_EQ(seen.back(), 1);
  EXPECT_THROW(tt::decompose(x, {.tol = 0.5}, {.cancelled = [] { return true; }}), Cancelled);
}

TEST(Tensor, RefusesViewsThatMakeNoSense) {
  const std::vector<float> values(6);
  const Tensor matrix = Tensor::view(values.data(), {2, 3});
  EXPECT_THROW(matrix.reshaped({4, -1}), InvalidArgument);
  EXPECT_THROW(matrix.permuted({0, 0}), InvalidArgument);
  EXPECT_THROW(matrix.permuted({1, 0}).reshaped({6}), InvalidArgument);
  EXPECT_THROW(matrix.data<double>(), InvalidArgument);
  EXPECT_THROW(element_count(Shape(70, 2)), InvalidArgument);
}

TEST(Device, ParsesNames) {
  EXPECT_EQ(Device::parse("cuda:3"), Device::cuda(3));
  for (const char* wrong : {"gpu", "cuda:", "cuda:-1", "cuda:1x"}) EXPECT_THROW(Device::parse(wrong), InvalidArgument);
}

}  // namespace
}  // namespace tenfold::testing
