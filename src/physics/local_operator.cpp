#include "physics/local_operator.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/random.hpp"
#include "core/text.hpp"

namespace tenfold::physics {
namespace {

/// z Sz + up S⁺ + down S⁻ + one.
SmallMatrix spin_matrix(Index extent, double z, Number up, Number down, double one = 0) {
  SmallMatrix matrix(extent * extent);
  for (Index k = 0; k < extent; ++k) {
    matrix[k * extent + k] = one + z * static_cast<double>(extent - 1 - 2 * k) / 2;
    if (k == 0) continue;
    const double ladder = std::sqrt(static_cast<double>(k * (extent - k)));
    matrix[(k - 1) * extent + k] = up * ladder;
    matrix[k * extent + k - 1] = down * ladder;
  }
  return matrix;
}

SmallMatrix named_matrix(const std::string& name, Index extent) {
  const bool pauli = name == "X" || name == "Y" || name == "Z";
  require(!pauli || extent == 2, "Pauli's ", name, " needs a site of 2 states, not ", extent);
  const double half = pauli ? 1 : 0.5;
  if (name == "X" || name == "Sx") return spin_matrix(extent, 0, half, half);
  if (name == "Y" || name == "Sy") return spin_matrix(extent, 0, {0, -half}, {0, half});
  if (name == "Z" || name == "Sz") return spin_matrix(extent, 2 * half, 0, 0);
  if (name == "Sp") return spin_matrix(extent, 0, 1, 0);
  if (name == "Sm") return spin_matrix(extent, 0, 0, 1);
  require(name == "I", "the operator '", name, "' is unknown; use Sx, Sy, Sz, Sp, Sm, X, Y, Z, I or a matrix");
  return spin_matrix(extent, 0, 0, 0, 1);
}

}  // namespace

SmallMatrix matrix_of(const LocalOperator& what, Index extent) {
  if (const auto* name = std::get_if<std::string>(&what)) return named_matrix(*name, extent);
  const auto& matrix = std::get<SmallMatrix>(what);
  require(std::ssize(matrix) == extent * extent, "a site of ", extent, " states needs a matrix of ", extent, " x ",
          extent, ", got ", matrix.size(), " entries");
  require(std::ranges::all_of(matrix, [](Number entry) { return std::isfinite(std::abs(entry)); }),
          "the matrix contains NaN or infinity");
  return matrix;
}

std::string describe(const LocalOperator& what) {
  return std::holds_alternative<std::string>(what) ? std::get<std::string>(what) : "matrix";
}

Index side_of(const SmallMatrix& matrix) { return std::llround(std::sqrt(static_cast<double>(matrix.size()))); }

SmallMatrix product_of(const SmallMatrix& a, const SmallMatrix& b) {
  const Index n = side_of(a);
  SmallMatrix result(a.size());
  for (Index i = 0; i < n * n; ++i) {
    for (Index j = 0; a[i] != 0.0 && j < n; ++j) result[i / n * n + j] += a[i] * b[i % n * n + j];
  }
  return result;
}

SmallMatrix adjoint_of(const SmallMatrix& matrix) {
  const Index n = side_of(matrix);
  SmallMatrix result(matrix.size());
  for (Index i = 0; i < n * n; ++i) result[i] = std::conj(matrix[i % n * n + i / n]);
  return result;
}

double spectral_norm(const SmallMatrix& matrix) {
  const Index n = side_of(matrix);
  double largest = 0;
  for (const Number entry : matrix) largest = std::max({largest, std::abs(entry.real()), std::abs(entry.imag())});
  if (largest < 1e-300) return 0;
  std::vector<Number> vector(n);
  std::vector<Number> image(n);
  for (Index i = 0; i < n; ++i) vector[i] = {random_uniform(0, i), random_uniform(1, i)};
  double gain = 1;
  for (int step = 0; step < 24; ++step) {  // by A and Aᴴ in turn
    double energy = 0;
    for (Index i = 0; i < n; ++i) {
      image[i] = 0;
      for (Index j = 0; j < n; ++j)
        image[i] += (step % 2 == 0 ? matrix[i * n + j] : std::conj(matrix[j * n + i])) / largest * vector[j];
      image[i] /= gain;
      energy += std::norm(image[i]);
    }
    vector.swap(image);
    if (const double before = std::exchange(gain, std::sqrt(energy)); step > 1 && gain < before * (1 + 1e-9)) break;
  }
  return largest * std::max(gain, 1.0);
}

}  // namespace tenfold::physics
