#include "linalg/lanczos.hpp"

#include <cmath>

#include "linalg/contract.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

using blocks::matrix_of;

/// Vectors stay on the device, and the host reads two numbers a step.
class KrylovSpace {
 public:
  KrylovSpace(Call& call, const blocks::Operator& h, const Penalty& penalty) : call_(call), h_(h), penalty_(penalty) {}

  double start() {
    vectors_.push_back(call_.copy(h_.in, h_.in.dtype()));
    return squared_norm(call_, h_.in);
  }

  double apply() {
    call_.blocks().run(h_.program);
    for (const Tensor& vector : penalty_.vectors) {
      const Tensor column = vector.reshaped({1, -1, 1});
      const Tensor overlap = multiply(call_, adjoint(column), h_.in.reshaped({1, -1, 1}));
      call_->product(overlap, transposed(column), h_.out.reshaped({1, 1, -1}),
                     {.scale = penalty_.weight, .accumulate = true});
    }
    return call_.read(contract(call_, {{parts(h_.in), {0}}, {parts(h_.out), {0}}}, {})).front();
  }

  double advance(double image, double last, double earlier) {
    blocks::Sum sum{matrix_of(h_.in), {{image, matrix_of(h_.out)}, {last, matrix_of(vectors_.back())}}};
    if (vectors_.size() > 1) sum.terms.push_back({earlier, matrix_of(vectors_.end()[-2])});
    call_.blocks().run({{sum}});
    return start();
  }

  void finish(const double* weights, int count) {
    blocks::Sum sum{matrix_of(h_.out), {}};
    for (int k = 0; k < count; ++k) sum.terms.push_back({weights[k], matrix_of(vectors_[k])});
    call_.blocks().run({{sum}});
    call_.blocks().run({{{matrix_of(h_.in), {{1 / std::sqrt(squared_norm(call_, h_.out)), matrix_of(h_.out)}}}}});
  }

  static void once(const auto& work) { work(); }

 private:
  /// The real and imaginary parts as one vector, whose dot product is the real part of the complex one.
  static Tensor parts(const Tensor& x) {
    return {x.data(), DType::float64, {x.bytes() / size_of(DType::float64)}, {}, x.device()};
  }

  Call& call_;
  const blocks::Operator& h_;
  const Penalty& penalty_;
  std::vector<Tensor> vectors_;
};

}  // namespace

void lower_by_lanczos(Call& call, const blocks::Operator& h, const blocks::LanczosOptions& options,
                      const Penalty& penalty) {
  if (penalty.vectors.empty() && call.blocks().try_lanczos(h, options)) return;
  KrylovSpace space(call, h, penalty);
  blocks::Tridiagonal tridiagonal;
  blocks::lanczos(space, tridiagonal, options);
}

}  // namespace tenfold::linalg
