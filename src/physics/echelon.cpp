#include "physics/echelon.hpp"

#include <algorithm>

namespace tenfold::physics {
namespace {

double size_of(Number entry) { return std::max(std::abs(entry.real()), std::abs(entry.imag())); }

/// A column that remains, with its largest entry as the pivot.
EchelonVector with_pivot(std::vector<Number> entries) {
  const Index pivot = std::ranges::max_element(entries, {}, size_of) - entries.begin();
  return {pivot, std::move(entries)};
}

double height(const EchelonVector& column) { return size_of(column.entries[column.pivot]); }

/// Returns whether there was anything to remove.
bool eliminate(const EchelonVector& by, const Shape& nonzero, std::vector<Number>& column) {
  const Number multiple = column[by.pivot];
  if (multiple == 0.0) return false;
  for (const Index row : nonzero) column[row] -= multiple * by.entries[row];
  return true;
}

}  // namespace

std::vector<EchelonVector> echelon_basis(Columns columns, double threshold) {
  std::vector<EchelonVector> rest;
  for (auto& column : columns) rest.push_back(with_pivot(std::move(column)));
  std::vector<EchelonVector> basis;
  while (true) {
    std::erase_if(rest, [&](const EchelonVector& column) { return height(column) <= threshold; });
    if (rest.empty()) return basis;
    EchelonVector next = std::ranges::max(rest, {}, height);
    const Number pivot = next.entries[next.pivot];
    Shape nonzero;
    for (Index row = 0; row < std::ssize(next.entries); ++row) {
      if (next.entries[row] == 0.0) continue;
      next.entries[row] = row == next.pivot ? 1 : next.entries[row] / pivot;
      nonzero.push_back(row);
    }
    for (EchelonVector& earlier : basis) eliminate(next, nonzero, earlier.entries);
    for (EchelonVector& column : rest) {
      if (eliminate(next, nonzero, column.entries)) column = with_pivot(std::move(column.entries));
    }
    basis.push_back(std::move(next));
  }
}

}  // namespace tenfold::physics
