#include "linalg/leverage.hpp"

#include <cmath>
#include <vector>

#include "linalg/products.hpp"

namespace tenfold::linalg {

double largest_leverage(Call& call, Source& source, const Spectrum& spectrum, Index rank) {
  const double floor = std::pow(epsilon(source.dtype()), 2);
  std::vector<double> weights;
  for (Index entry = 0; entry < source.batch(); ++entry) {
    for (Index i = 0; i < rank; ++i) {
      const double value = spectrum.values()[entry * spectrum.count() + i];
      weights.push_back(value > floor * spectrum.total(entry) ? 1 / std::sqrt(value) : 0);
    }
  }
  const Tensor whitening = call.copy(transposed(leading_columns(spectrum.vectors(), rank)), source.dtype());
  call->scale(whitening.reshaped({1, -1, source.rows()}), call.write(weights));
  const Tensor columns = call->allocate({source.slabs(), source.slab_columns(), rank}, source.dtype());
  call->product(adjoint(source.whole(call)), transposed(whitening), columns, {.precision = Precision::native});
  const Tensor leverages = call->reduce(columns.reshaped({-1, rank}), Reduction::energy);
  return call.read(call->reduce(leverages.reshaped({1, -1}), Reduction::largest)).front();
}

}  // namespace tenfold::linalg
