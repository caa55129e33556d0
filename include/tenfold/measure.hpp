#pragma once

// Measurements on a state that is a tensor train, of any norm and gauge. They are computed in double precision.

#include <vector>

#include "tenfold/hamiltonian.hpp"

namespace tenfold::physics {

/// ⟨H⟩, and ⟨H²⟩ - ⟨H⟩².
double energy(const Hamiltonian& h, const tt::TensorTrain& state, const Context& context = {});
double variance(const Hamiltonian& h, const tt::TensorTrain& state, const Context& context = {});

/// ⟨Aᵢ⟩ for each of `sites`.
std::vector<Number> expectation(const tt::TensorTrain& state, const LocalOperator& a, const Shape& sites,
                                const Context& context = {});

/// ⟨Aᵢ Bⱼ⟩ for i in `rows` and j in `columns`, by rows.
std::vector<Number> correlation(const tt::TensorTrain& state, const LocalOperator& a, const LocalOperator& b,
                                const Shape& rows, const Shape& columns, const Context& context = {});

/// The von Neumann entropy at each bond, with natural logarithms.
std::vector<double> entropy(const tt::TensorTrain& state, const Context& context = {});

}  // namespace tenfold::physics
