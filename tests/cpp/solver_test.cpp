#include <array>

#include "fixture.hpp"
#include "linalg/orthonormalize.hpp"

namespace tenfold::testing {
namespace {

TENFOLD_TEST_SUITE(Solver);

constexpr std::array<Index, 10> sizes{1, 2, 7, 16, 31, 48, 50, 95, 128, 140};

Reference scaled_columns(const Reference& a, const std::vector<double>& factors) {
  return Reference::of(a.shape, [&](Index b, Index i, Index j) { return a(b, i, j) * factors[b * a.shape[2] + j]; });
}

TEST_P(Solver, CholeskyFactorsAndInverts) {
  for (const Index n : sizes) {
    const Reference a = random({2, 2 * n + 3, n});
    const Reference gram = a.adjoint() * a;
    const Reference r = get(call()->cholesky(put(gram, wide()), Triangle::factor, 0));
    EXPECT_LT((r.adjoint() * r).distance(gram), 1e-14) << n;
    EXPECT_EQ(r(1, n - 1, 0) == 0.0, n > 1);
    EXPECT_LT((r * get(call()->cholesky(put(gram, wide()), Triangle::inverse, 0))).distance(Reference::identity(2, n)),
              1e-14)
        << n;
  }
}

TEST_P(Solver, CholeskySurvivesSingularMatrices) {
  for (const Index n : sizes) {
    const Reference a = random({1, 1 + n / 4, n});
    const Reference gram = a.adjoint() * a;
    const Reference r = get(call()->cholesky(put(gram, wide()), Triangle::factor, 0));
    EXPECT_LT((r.adjoint() * r).distance(gram), 1e-12) << n;
  }
}

TEST_P(Solver, EighRebuildsFullDeficientAndZeroMatrices) {
  for (const Index n : sizes) {
    for (const Index rank : {2 * n, 1 + n / 3, Index{0}}) {
      const Reference a = random({2, n, rank});
      const Reference gram = a * a.adjoint();
      const Eigenpairs pairs = call()->eigh(put(gram, wide()));
      const Reference vectors = get(pairs.vectors);
      const std::vector<double> values = call().read(pairs.values);
      EXPECT_TRUE(std::is_sorted(values.rend() - n, values.rend()));
      EXPECT_LT((vectors.adjoint() * vectors).distance(Reference::identity(2, n)), 2e-14) << n << " " << rank;
      EXPECT_LT((scaled_columns(vectors, values) * vectors.adjoint()).distance(gram), 5e-14) << n << " " << rank;
    }
  }
}

TEST_P(Solver, SvdRebuilds) {
  const Reference a = random({2, 20, 33});
  const SingularTriplets triplets = call()->svd(put(a, wide()));
  EXPECT_LT((scaled_columns(get(triplets.u), call().read(triplets.s)) * get(triplets.vh)).distance(a), 1e-14);
}

TEST_P(Solver, OrthonormalizesDependentAndZeroColumns) {
  for (const Index n : sizes) {
    Reference y = random({2, n + 5, n});
    for (Index i = 0; i < n + 5; ++i) {
      for (Index j = 0; j < n; ++j) y(1, i, j) = i > 1 || j % 3 == 2 ? 0.0 : y(1, i, j % 2);
    }
    const Reference q = get(linalg::orthonormalize(call(), put(y, wide())));
    EXPECT_LT((q.adjoint() * q).distance(Reference::identity(2, n)), 2e-15) << n;
    EXPECT_LT((q * (q.adjoint() * y)).distance(y), 1e-14) << n;
  }
}

}  // namespace
}  // namespace tenfold::testing
