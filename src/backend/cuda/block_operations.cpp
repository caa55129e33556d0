// Small blocks are summed by our own kernels, a whole program or iteration to a launch. Large ones go to cuBLAS.

#include <algorithm>

#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/kernels/block_kernels.hpp"

namespace tenfold::cuda {
namespace {

/// Whether the product fills the GPU alone. It must then also be one that BLAS can state.
bool suits_cublas(const blocks::Sum& sum, const blocks::Term& term) {
  const auto expressible = [](const Matrices& matrix) { return !(matrix.conjugate && matrix.row_major()); };
  return term.is_product() && sum.pairs(term) == 1 && sum.out.count * sum.out.rows * sum.out.columns >= 700 * 700 &&
         std::min({sum.out.rows, sum.out.columns, term.left.columns}) >= (is_complex(sum.out.dtype) ? 64 : 128) &&
         expressible(term.left) && expressible(term.right);
}

bool has_large_products(const blocks::Program& program) {
  return std::ranges::any_of(program, [](const blocks::Stage& stage) {
    return std::ranges::any_of(stage, [](const blocks::Sum& sum) {
      return std::ranges::any_of(sum.terms, [&](const blocks::Term& term) { return suits_cublas(sum, term); });
    });
  });
}

}  // namespace

class CudaBackend::BlockOperations final : public blocks::Operations {
 public:
  explicit BlockOperations(CudaBackend& backend) : backend_(backend) {}

  void run(const blocks::Program& program) override {
    if (!has_large_products(program)) return kernels::sum_blocks(backend_.queue_, program);
    for (const blocks::Stage& stage : program) {
      blocks::Stage rest = stage;
      for (blocks::Sum& sum : rest)
        std::erase_if(sum.terms, [&](const blocks::Term& term) { return suits_cublas(sum, term); });
      kernels::sum_blocks(backend_.queue_, {rest});
      for (const blocks::Sum& sum : stage) {
        for (const blocks::Term& term : sum.terms) {
          if (suits_cublas(sum, term)) backend_.cublas_product(term.left, term.right, sum.out, term.factor, true);
        }
      }
    }
  }

  bool try_lanczos(const blocks::Operator& h, const blocks::LanczosOptions& options) override {
    if (has_large_products(h.program)) return false;
    kernels::lanczos(backend_.queue_, h, options);
    return true;
  }

  bool prefers_purification(Index size) const override { return size > 64; }

  std::optional<Index> try_purify(const Tensor& gram, const blocks::SubspaceLimits& limits) override {
    if (gram.extent(1) > 5000) return std::nullopt;  // one launch would take too long to cancel
    double rank = 0;
    backend_.download(kernels::purify(backend_.queue_, gram, limits), Tensor::view(&rank, {1}));
    return static_cast<Index>(rank);
  }

 private:
  CudaBackend& backend_;
};

std::unique_ptr<blocks::Operations> CudaBackend::block_operations() { return std::make_unique<BlockOperations>(*this); }

}  // namespace tenfold::cuda
