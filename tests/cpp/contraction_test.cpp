#include <array>

#include "fixture.hpp"
#include "tenfold/contract.hpp"

namespace tenfold::testing {
namespace {

TENFOLD_TEST_SUITE(Contraction);

/// Sizes that reach each kernel and each of its tile shapes, with whole and partial tiles.
TEST_P(Contraction, MatchesTheSchoolbookInEveryLayout) {
  const std::vector<std::array<Index, 4>> sizes{
      {1, 1, 1, 1},      {3, 2, 700, 3},      {2, 300, 40, 1},  {1, 1, 30000, 1},  {2, 132, 20, 12},
      {1, 259, 35, 31},  {3, 140, 100, 24},   {2, 60, 100, 52}, {1, 40, 4100, 36}, {70, 130, 97, 33},
      {70, 132, 48, 64}, {150, 136, 100, 68}, {70, 129, 9, 70}};
  for (const auto& [count, m, k, n] : sizes) {
    const Reference a = random({count, m, k});
    const Reference b = random({count, k, n});
    const Reference expected = a * b;
    const Tensor left = put(a, dtype());
    const Tensor right = put(b, dtype());
    const auto flipped = [&](const Tensor& tensor) { return call().copy(transposed(tensor), dtype()); };
    for (const Tensor& result :
         {contract("bik,bkj->bij", {left, right}), contract("bki,bjk->bij", {flipped(left), flipped(right)}),
          transposed(contract("bki,bkj->bji", {flipped(left), right}))}) {
      EXPECT_LT(get(result).distance(expected), (4 + std::sqrt(k)) * epsilon(dtype())) << m << " " << k << " " << n;
    }
  }
}

TEST_P(Contraction, GathersIndicesOfSeveralModes) {
  for (const Index inner : {3, 8}) {
    const Reference a = random({1, 25 * inner, 13 * inner});
    const Reference b = random({1, 13 * inner, 5 * inner});
    const auto interleaved = [&](const Reference& matrix, Index rows, Index columns) {
      return call().copy(put(matrix, dtype()).reshaped({rows, inner, columns, inner}).permuted({0, 2, 1, 3}), dtype());
    };
    const Tensor result = contract("ikac,kjcb->ijab", {interleaved(a, 25, 13), interleaved(b, 13, 5)});
    EXPECT_LT(get(unfold(result, {0, 2}).reshaped({1, 25 * inner, -1})).distance(a * b), 8 * epsilon(dtype()));
  }
}

}  // namespace
}  // namespace tenfold::testing
