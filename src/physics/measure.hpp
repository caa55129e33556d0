#pragma once

#include <string_view>

#include "backend/call.hpp"
#include "physics/operator_train.hpp"

namespace tenfold::physics {

/// The expectation of the train's paths, without its scale and constant.
double mean_of(Call& call, std::string_view caller, const OperatorTrain& h, const tt::TensorTrain& state);

/// The energy that such a mean stands for. It is raised by its rounding error, so that it is never under the minimum.
double reported_energy(const OperatorTrain& h, double mean);

}  // namespace tenfold::physics
