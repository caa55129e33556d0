#pragma once

#include "linalg/graded_eigh.hpp"
#include "linalg/source.hpp"
#include "linalg/spectrum.hpp"

namespace tenfold::linalg {

/// A Aᴴ, after `check_scale`.
Tensor checked_gram(Call& call, Source& source, Precision precision = Precision::wide);

std::vector<double> traces(Call& call, const Tensor& gram);

/// The lower triangle L of L Lᴴ = G.
Tensor gram_root(Call& call, const Tensor& gram);

/// Every eigenpair of a Gram matrix. Singular values under 1e-7 of the largest are lost in its rounding.
Spectrum gram_spectrum(Call& call, const Tensor& gram, double noise = gram_noise);

/// Sharpens all the eigenvectors of the source's Gram matrix to the accuracy of a QR factorisation and an SVD, in one
/// pass.
Eigenpairs refined_pairs(Call& call, Source& source, const Tensor& coarse,
                         double resolved_share = least_resolved_share);
Spectrum refined_spectrum(Call& call, Source& source, const Spectrum& coarse);

}  // namespace tenfold::linalg
