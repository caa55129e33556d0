#include "tenfold/layers.hpp"

#include <array>

#include "fixture.hpp"
#include "linalg/contract.hpp"
#include "tenfold/contract.hpp"
#include "tenfold/error.hpp"

namespace tenfold::testing {
namespace {

class Layers : public OnDevice {
 protected:
  Tensor noise(const Shape& shape) { return put(random({1, 1, element_count(shape)}), dtype()).reshaped(shape); }

  /// From the same contraction in double precision.
  double error(const Tensor& result, std::string_view equation, std::vector<Tensor> operands) {
    for (Tensor& operand : operands) operand = call().copy(operand, wide());
    const auto flat = [&](const Tensor& tensor) { return get(call().take(tensor).reshaped({1, 1, -1})); };
    return flat(result).distance(flat(contract(equation, operands)));
  }

  static double tolerance(Precision precision) {
    return precision == Precision::reduced ? 1e-3 : 10 * epsilon(dtype());
  }
};

TENFOLD_INSTANTIATE(Layers, DType::float32, DType::complex64);

/// Sizes that are packed on a GPU, with each width of tile, whole and partial, and sums in one part and in several.
TEST_P(Layers, ContractionsInHalvesHoldInEveryLayout) {
  const std::vector<std::array<Index, 4>> sizes{
      {1, 20000, 36, 128}, {3, 501, 259, 181}, {1, 256, 8200, 36}, {2, 1100, 1028, 32}};
  for (const auto& [count, m, k, n] : sizes) {
    const Tensor a = noise({count, m, k});
    const Tensor b = noise({count, k, n});
    for (const bool flipped : {false, true}) {
      const auto laid = [&](const Tensor& x) { return flipped ? transposed(call().copy(transposed(x), dtype())) : x; };
      for (const Precision precision : {Precision::native, Precision::reduced}) {
        const Tensor out = laid(call()->allocate({count, m, n}, dtype()));
        linalg::contract_pair(call(), {count, m, k, n}, {laid(a), {0, 1, 2}}, {laid(b), {0, 2, 3}}, {out, {0, 1, 3}},
                              precision);
        EXPECT_LT(error(out, "bik,bkj->bij", {a, b}), tolerance(precision)) << m << " " << k << " " << n;
      }
    }
  }
}

TEST_P(Layers, EachRowAndColumnHasItsOwnScale) {
  const Index m = 1024;
  const Index k = 512;
  const Index n = 128;
  const auto powers = [&](Index count, int sign) {
    std::vector<double> factors(count);
    for (Index i = 0; i < count; ++i) factors[i] = std::ldexp(1.0, sign * static_cast<int>(i % 7 * 15 - 45));
    return call().write(factors);
  };
  const Tensor a = noise({m, k});
  const Tensor b = noise({k, n});
  const Tensor left = call().copy(a, dtype());
  const Tensor right = call().copy(b, dtype());
  const Tensor out = call()->allocate({m, n}, dtype());
  call()->scale(left.reshaped({1, m, k}), powers(m, 1));
  call()->scale(right.reshaped({k, n, 1}), powers(n, 1));
  linalg::contract_pair(call(), {m, k, n}, {left, {0, 1}}, {right, {1, 2}}, {out, {0, 2}}, Precision::native);
  call()->scale(out.reshaped({1, m, n}), powers(m, -1));
  call()->scale(out.reshaped({m, n, 1}), powers(n, -1));
  EXPECT_LT(error(out, "ik,kj->ij", {a, b}), tolerance(Precision::native));
}

TEST_P(Layers, SandwichesAreSumsOfTripleProducts) {
  if (std::isinf(call()->sandwich_seconds({64, 64, 64, 64}, dtype(), Precision::native)))
    GTEST_SKIP() << "not fused here";
  const std::vector<std::array<Index, 7>> sizes{
      {1, 1, 1, 1, 1, 1, 1}, {1, 3, 70, 64, 64, 64, 64}, {2, 71, 3, 33, 50, 17, 63}, {3, 1, 11, 64, 5, 48, 2}};
  for (const auto& [members, count, steps, m, k, n, p] : sizes) {
    const Tensor left = noise({members, steps, m, k});
    const Tensor right = noise({members, steps, p, n});
    const Tensor x = noise({count, k, n}).restrided({members, count, k, n}, {0, k * n, n, 1});
    const Tensor dy = noise({members, count, m, p});
    for (const Precision precision : {Precision::native, Precision::reduced}) {
      const Tensor y = call()->allocate(dy.shape(), dtype());
      const Tensor dx = call()->allocate(x.shape(), dtype());
      call()->sandwiches({{left, x, right, y}, {left, dy, right, dx, true}}, precision);
      EXPECT_LT(error(y, "asmk,ajkn,aspn->ajmp", {left, x, right}), tolerance(precision)) << count;
      EXPECT_LT(error(dx, "asmk,ajmp,aspn->ajkn", {left, dy, right}), tolerance(precision)) << count;
    }
  }
}

/// The first layer's steps are fused, and the others' are not.
TEST_P(Layers, TheBiasIsAddedToEveryRow) {
  for (const auto& [in, out] : {std::pair<Index, Index>{60, 63}, {3, 4}, {3, 5}}) {
    const nn::Layer layer{
        nn::Format::tt, {noise({1, out, in, 2}), call().zeros({2, out, in, 1}, dtype())}, noise({out * out})};
    const Tensor y = call()->allocate({201, out * out}, dtype());
    nn::queue_forward(layer, noise({201, in * in}), y);
    EXPECT_EQ(error(y, "bo->bo", {layer.bias.value_or(y).restrided(y.shape(), {0, 1})}), 0);
  }
}

TEST_P(Layers, ATreeLayerAndItsGradientsAreContractions) {
  const nn::Layer layer{nn::Format::ht, {noise({2, 3, 4}), noise({5, 6, 7}), noise({4, 7, 1})}};
  const Tensor x = noise({9, 3, 6});
  const Tensor dy = noise({9, 2, 5});
  const auto fresh = [&](const Shape& shape) { return call()->allocate(shape, dtype()); };
  const Tensor y = fresh({9, 10});
  const nn::Gradients gradients{fresh({9, 18}), {fresh({2, 3, 4}), fresh({5, 6, 7}), fresh({4, 7, 1})}, fresh({10})};
  nn::queue_forward(layer, x.reshaped({9, 18}), y);
  nn::queue_backward(layer, x.reshaped({9, 18}), dy.reshaped({9, 10}), gradients);

  const auto& cores = layer.cores;
  const double bound = tolerance(Precision::native);
  EXPECT_LT(error(y, "bij,oir,pjs,rsz->bop", {x, cores[0], cores[1], cores[2]}), bound);
  EXPECT_LT(error(gradients.input.value_or(y), "bop,oir,pjs,rsz->bij", {dy, cores[0], cores[1], cores[2]}), bound);
  EXPECT_LT(error(gradients.cores[0], "bop,bij,pjs,rsz->oir", {dy, x, cores[1], cores[2]}), bound);
  EXPECT_LT(error(gradients.cores[2], "bop,bij,oir,pjs->rs", {dy, x, cores[0], cores[1]}), bound);
  EXPECT_LT(error(gradients.bias.value_or(y), "bop->op", {dy}), bound);

  EXPECT_THROW(nn::queue_forward({nn::Format::ht, cores, fresh({9})}, x.reshaped({9, 18}), y), InvalidArgument);
  EXPECT_THROW(nn::queue_forward(layer, x.reshaped({18, 9}), y), InvalidArgument);
  EXPECT_THROW(nn::queue_forward(layer, x.reshaped({9, 18}), fresh({9, 11})), InvalidArgument);
  EXPECT_THROW(nn::queue_forward({nn::Format::tt, cores}, x.reshaped({9, 18}), y), InvalidArgument);
}

}  // namespace
}  // namespace tenfold::testing
