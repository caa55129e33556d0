#include "tenfold/hamiltonian.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "physics/local_operator.hpp"

namespace tenfold::physics {
namespace {

constexpr Index most_sites = 1'000'000;
constexpr Index most_states = 256;

Index checked_count(Index sites) {
  require(sites >= 1 && sites <= most_sites, "Hamiltonian: there must be 1 to ", most_sites, " sites, got ", sites);
  return sites;
}

std::string describe(Number coefficient, const std::vector<Factor>& factors) {
  std::string written = coefficient.imag() == 0 ? text(coefficient.real()) : text(coefficient);
  for (const Factor& factor : factors) written += text(' ', physics::describe(factor.what), '[', factor.site, ']');
  return written;
}

/// One matrix for each site that the factors touch.
std::map<Index, SmallMatrix> by_site(const std::vector<Factor>& factors, const Shape& extents) {
  std::map<Index, SmallMatrix> matrices;
  for (const auto& [what, site] : factors) {
    require(site >= 0 && site < std::ssize(extents), "site ", site, " is outside 0 to ", extents.size() - 1);
    const SmallMatrix matrix = matrix_of(what, extents[site]);
    SmallMatrix& product = matrices[site];
    product = product.empty() ? matrix : product_of(product, matrix);
  }
  return matrices;
}

}  // namespace

Hamiltonian::Hamiltonian(Shape extents) : extents_(std::move(extents)) {
  checked_count(std::ssize(extents_));
  for (const Index extent : extents_)
    require(extent >= 1 && extent <= most_states, "Hamiltonian: a site must have 1 to ", most_states, " states, got ",
            extent);
}

Hamiltonian::Hamiltonian(Index sites, Index extent) : Hamiltonian(Shape(checked_count(sites), extent)) {}

Hamiltonian& Hamiltonian::add(Number coefficient, const std::vector<Factor>& factors) {
  Term term{coefficient, {}};
  try {
    require(std::isfinite(std::abs(coefficient)), "the coefficient is NaN or infinite");
    for (const auto& [site, matrix] : by_site(factors, extents_)) {
      const auto* parts = reinterpret_cast<const double*>(matrix.data());
      const auto [known, is_new] = numbers_.try_emplace({parts, parts + 2 * matrix.size()}, std::ssize(matrices_));
      if (is_new) matrices_.push_back(matrix);
      term.factors.push_back({known->second, site});
    }
  } catch (const InvalidArgument& cause) {
    throw InvalidArgument(text("Hamiltonian: in the term ", describe(coefficient, factors), ", ", cause.what()));
  }
  terms_.push_back(std::move(term));
  return *this;
}

}  // namespace tenfold::physics
