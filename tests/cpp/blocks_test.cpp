#include <numeric>

#include "backend/blocks/operations.hpp"
#include "fixture.hpp"
#include "linalg/dominant_basis.hpp"
#include "linalg/lanczos.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/passes.hpp"
#include "linalg/polar.hpp"
#include "linalg/products.hpp"
#include "tenfold/tenfold.hpp"

namespace tenfold::testing {
namespace {

class Blocks : public OnDevice {
 protected:
  /// Orthonormal columns, each times its weight's root.
  Tensor weighted_basis(Index rows, const std::vector<double>& weights) {
    const Tensor basis = linalg::orthonormalize(call(), put(random({1, rows, std::ssize(weights)}), wide()));
    std::vector<double> roots(weights.size());
    std::ranges::transform(weights, roots.begin(), [](double weight) { return std::sqrt(weight); });
    call()->scale(basis.reshaped({rows, -1, 1}), call().write(roots));
    return basis;
  }

  Tensor gram_of(const Tensor& a) {
    linalg::TensorSource source(a);
    return linalg::gram(call(), source);
  }

  /// ‖A - U Uᴴ A‖², after a check that U is orthonormal.
  double loss(const Tensor& basis, const Tensor& a) {
    EXPECT_LT(get(linalg::column_gram(call(), basis)).distance(Reference::identity(1, basis.extent(2))), 1e-14);
    const Tensor rest = call().copy(a, wide());
    call()->product(basis, linalg::multiply(call(), adjoint(basis), a), rest, {.scale = -1, .accumulate = true});
    return linalg::squared_norm(call(), rest);
  }
};
TENFOLD_INSTANTIATE(Blocks, DType::float64, DType::complex128);

std::vector<double> spectrum(Index count, double (*weight)(double)) {
  std::vector<double> weights(count);
  for (Index k = 0; k < count; ++k) weights[k] = weight(static_cast<double>(k));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& value : weights) value /= total;
  return weights;
}

TEST_P(Blocks, StagesOfSumsMatchSchoolbookArithmetic) {
  const Number factor(0.5, is_complex(wide()) ? -2 : 0);
  for (const Shape& size : std::vector<Shape>{{1, 1, 1, 1},
                                              {3, 17, 5, 33},
                                              {2, 40, 70, 31},
                                              {90, 33, 18, 35},
                                              {1, 301, 20, 290},
                                              {1, 256, 130, 512},
                                              {1, 705, 129, 701}}) {
    const auto [count, m, k, n] = std::tie(size[0], size[1], size[2], size[3]);
    const Reference a = random({count, k, m});
    const Reference b = random({1, k, n});
    const Reference c = random({count, n, m});
    const Tensor left = put(a, wide());
    const Tensor right = put(b, wide());
    const Tensor addend = put(c, wide());
    const Tensor padded = call().zeros({count, m, n + 3}, wide());
    const Tensor first = padded.sliced(2, {1, n});
    const Tensor second = call()->allocate({1, m, m}, wide());
    const Tensor empty = put(b, wide());
    call().blocks().run(
        {{{Matrices(first),
           {{factor, Matrices(left).adjoint(), Matrices(right)}, {3, Matrices(addend).adjoint()}, {factor}}},
          {Matrices(empty), {}}},
         {{Matrices(second), {{1, Matrices(first), Matrices(addend)}}}}});

    const Reference product = a.adjoint() * b;
    const Reference expected = Reference::of(product.shape, [&](Index s, Index i, Index j) {
      return factor * (product(s, i, j) + (i == j ? 1.0 : 0.0)) + 3.0 * std::conj(c(s, j, i));
    });
    EXPECT_LT(get(first).distance(expected), 1e-14) << m;
    EXPECT_NEAR(get(padded).energy() / expected.energy(), 1, 1e-12) << m;
    EXPECT_LT(get(second).distance((expected * c).summed()), 1e-13) << m;
    EXPECT_EQ(get(empty).energy(), 0);
  }
}

TEST_P(Blocks, ATableOfAnyLengthRuns) {
  for (const Index count : {10, 100, 2000}) {
    const Reference a = random({count, 2, 3});
    const Tensor in = put(a, wide());
    const Tensor out = call()->allocate({count, 2, 2}, wide());
    blocks::Stage stage;
    for (Index i = 0; i < count; ++i)
      stage.push_back({Matrices(out).at(i), {{1, Matrices(in).at(i), Matrices(in).at(i).adjoint()}}});
    call().blocks().run({stage});
    EXPECT_LT(get(out).distance(a * a.adjoint()), 1e-14) << count;
  }
}

TEST_P(Blocks, LanczosFindsTheLowestValueAndSurvivesBreakdown) {
  // -(G x + x Gᵀ) has the values -(λᵢ + λⱼ).
  for (const Index n : {1, 2, 24, 70, 640}) {
    const std::vector<double> weights = spectrum(n, [](double k) { return k < 1 ? 2 : 1 / (1 + k); });
    const Tensor gram = gram_of(weighted_basis(n, weights));
    blocks::Operator h{{}, put(random({1, n, n}), wide()), call()->allocate({1, n, n}, wide())};
    h.program = {
        {{Matrices(h.out), {{-1, Matrices(gram), Matrices(h.in)}, {-1, Matrices(h.in), Matrices(gram).transposed()}}}}};
    const auto energy = [&] {
      call().blocks().run(h.program);
      return get(linalg::multiply(call(), adjoint(h.in.reshaped({1, -1, 1})), h.out.reshaped({1, -1, 1})))
          .values[0]
          .real();
    };
    for (const blocks::LanczosOptions options : {blocks::LanczosOptions{40, 1e-15, 1e-9}, {n < 100 ? 100 : 5, 1e-15}}) {
      linalg::lower_by_lanczos(call(), h, options);
      EXPECT_NEAR(energy(), -2 * weights[0], 1e-13) << n;
      EXPECT_NEAR(linalg::squared_norm(call(), h.in), 1, 1e-14) << n;
    }
    if (n == 1 || n > 100) continue;
    const Tensor lowest = call().copy(h.in, wide());
    call()->add_noise(h.in, 1, 5);
    linalg::lower_by_lanczos(call(), h, {60, 1e-15, 1e-9}, {{lowest}, 10});
    EXPECT_NEAR(energy(), -weights[0] - weights[1], 1e-12) << n;
  }
}

TEST_P(Blocks, ADominantBasisLosesNoMoreThanTheSvd) {
  const std::vector<double (*)(double)> shapes{[](double k) { return std::exp(-2 * std::sqrt(k)); },
                                               [](double k) { return std::exp(-k); },
                                               [](double k) { return 1 / (1 + k); },
                                               [](double k) { return std::exp(-std::floor(k / 7)); },
                                               [](double) { return 1.0; },
                                               [](double k) { return k < 1 ? 1.0 : 0.0; }};
  for (const Index n : {6, 75, 200, 420}) {
    for (std::size_t shape = 0; shape < (n > 200 ? 1 : shapes.size()); ++shape) {
      const std::vector<double> weights = spectrum(n, shapes[shape]);
      const Tensor a =
          linalg::multiply(call(), weighted_basis(n, weights), adjoint(weighted_basis(n + 5, std::vector(n, 1.0))));
      for (const blocks::SubspaceLimits limits : {blocks::SubspaceLimits{n / 2}, {1}, {n, 1.1e-9}, {n / 3, 1.1e-4}}) {
        const Index rank =
            std::min(limits.max_rank, std::ranges::count_if(weights, [&](double w) { return w >= limits.min_weight; }));
        const double allowed = 1.02 * std::accumulate(weights.begin() + rank, weights.end(), 0.0) + 1e-14;
        const auto purified = linalg::purified_basis(call(), gram_of(a), limits);
        EXPECT_TRUE(purified.has_value() || (shape != 0 && shape != 2)) << n << ' ' << shape << ' ' << rank;
        const Tensor chosen = linalg::dominant_basis(call(), a, limits);
        for (const Tensor& basis : {chosen, purified.value_or(chosen)}) {
          EXPECT_EQ(basis.extent(2), rank) << n << ' ' << shape;
          EXPECT_LE(loss(basis, a), allowed) << n << ' ' << shape << ' ' << rank;
        }
      }
    }
  }
}

TEST_P(Blocks, ARandomRangeIsKeptOnlyIfItLosesNothing) {
  const Tensor a = weighted_basis(300, spectrum(290, [](double k) { return std::exp(-k / 2); }));
  EXPECT_FALSE(linalg::lossless_basis(call(), a, 40).has_value());
  const Tensor basis = linalg::lossless_basis(call(), a, 150).value_or(linalg::identities(call(), 1, 300, wide()));
  EXPECT_EQ(basis.extent(2), 150);
  EXPECT_LE(loss(basis, a), 1e-14);
}

TEST_P(Blocks, APolarFactorHoldsItsSmallDirections) {
  for (const Index n : {1, 9, 140}) {
    std::vector<double> weights(n);
    for (Index k = 0; k < n; ++k) weights[k] = std::pow(1e-24, static_cast<double>(k) / static_cast<double>(n));
    const Tensor u = weighted_basis(n + 20, std::vector(n, 1.0));
    const Tensor v = weighted_basis(n, weights);
    const Tensor polar = call()->allocate(u.shape(), wide());
    linalg::polar_factor(call(), linalg::multiply(call(), u, adjoint(v)), polar);
    EXPECT_LT(get(polar).distance(get(u) * get(linalg::orthonormalize(call(), v)).adjoint()), 1e-4) << n;
    EXPECT_LT(get(linalg::column_gram(call(), polar)).distance(Reference::identity(1, n)), 1e-14) << n;
  }
}

TEST_P(Blocks, ThePublicSolversFindKnownEnergies) {
  const Context context{.device = device()};
  const physics::Hamiltonian chain = physics::heisenberg({.length = 10});
  const physics::GroundState found = physics::dmrg(chain, {.max_rank = 32, .dtype = dtype()}, context);
  EXPECT_TRUE(found.converged);
  EXPECT_NEAR(found.energy(), -4.2580352072829, 1e-11);
  EXPECT_LT(physics::variance(chain, found.state, context), 1e-11);
  EXPECT_NEAR(physics::correlation(found.state, "Sz", "Sz", {3}, {3}, context)[0].real(), 0.25, 1e-13);

  // -Z Z - X on a ring of 4 has the energy -4 (cos π/8 + sin π/8).
  const std::vector<double> pair{-1, 0, -1, 0, 0, 1, 0, -1, -1, 0, 1, 0, 0, -1, 0, -1};
  const physics::UniformTree tree =
      physics::uniform_ttn(Tensor::view(pair.data(), {4, 4}), {.layers = 2, .max_rank = 4}, context);
  EXPECT_NEAR(tree.energy_per_site(), -1.3065629648763766, 1e-9);
}

}  // namespace
}  // namespace tenfold::testing
