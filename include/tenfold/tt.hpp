#pragma once

#include <vector>

#include "tenfold/input.hpp"
#include "tenfold/network.hpp"

namespace tenfold::tt {

/// x[i₁, ..., i_d] = G₁[:, i₁, :] ··· G_d[:, i_d, :] (Oseledets 2011). `ranks()` are the d - 1 inner ones.
class TensorTrain : public Network {
 public:
  /// Cores have shapes (r_left, n, r_right), outer ranks of 1, and one dtype and device.
  explicit TensorTrain(const std::vector<Tensor>& cores, Accuracy accuracy = {});

  /// Takes back the result of arithmetic on trains.
  TensorTrain(Network chain);
};

/// TT-SVD from left to right. Needs `tol`, `max_rank` or both.
TensorTrain decompose(const Input& x, const TruncationOptions& options, const Context& context = {});

/// The mixed canonical form: cores before `center` have orthonormal columns, and those after it orthonormal rows.
TensorTrain orthogonalize(const TensorTrain& train, Index center, const Context& context = {});

using tenfold::full, tenfold::slice, tenfold::spectra;

}  // namespace tenfold::tt
