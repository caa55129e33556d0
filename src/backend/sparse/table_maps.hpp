#pragma once

// What is done to each element of a table, or for each entry with tables.

#include <cmath>

#include "backend/sparse/index_maps.hpp"

namespace tenfold::sparse {

/// Starts a table: no biases, and C scattered about `mean`, which is negated in odd columns if it `alternates`.
struct StartTable {
  TENFOLD_HOST_DEVICE void operator()(Index row) const {
    float* values = table.row(0, row);
    values[Column::popularity] = static_cast<float>(std::log(1 + root_counts[row] * root_counts[row]));
    values[Column::one] = 1;
    for (int r = 0; r < table.rank; ++r) {
      values[Column::cache + r] = static_cast<float>((alternates && r % 2 == 1 ? -mean : mean) +
                                                     scatter * random_uniform(seed, row * table.rank + r));
    }
  }

  Tables table;
  const double* root_counts;
  double mean;
  double scatter;
  bool alternates;
  std::uint64_t seed;
};

/// A step on one unknown of a factor, in a basis that makes the prior white and the mean curvature diagonal.
struct Descend {
  TENFOLD_HOST_DEVICE void operator()(Index element) const {
    Index row = element;
    const Index k = size.split(row);
    float& unknown = factor.row(0, row)[Column::bias + k];
    const double count = root_counts[row] * root_counts[row];
    const double pull = count * (terms[size + k] * unknown + terms[2 * size + k]) + noise * unknown;
    // A few entries have a larger curvature, along their own features, than the mean suggests.
    const double change =
        step * (gradient[element] - share * pull) / ((count + static_cast<double>(size)) * terms[k] + noise);
    unknown += static_cast<float>(change < -limit ? -limit : change > limit ? limit : change);
  }

  Tables factor;
  Divisor size;
  const float* gradient;
  const double* root_counts;

  /// The curvature of each unknown, then the slope and the offset of the gradient of the penalty for each entry.
  const double* terms;

  double noise;
  double step;

  /// Of an epoch, that the gradient covers.
  double share;
  double limit;
};

/// The model at some coordinates. A table's rows hold a bias, then C; its last row serves every index beyond it.
template <typename T>
struct Predictor {
  TENFOLD_HOST_DEVICE double operator()(Index entry) const {
    const T* rows[max_order] = {};
    double sum = mean;
    for (int mode = 0; mode < max_order; ++mode) {
      if (mode >= coords.order) break;
      const Index index = coords(entry, mode);
      rows[mode] = tables[mode] + (index < last[mode] ? index : last[mode]) * width;
      sum += rows[mode][0];
    }
    for (int r = 1; r <= rank; ++r) {
      T product = 1;
      for (int mode = 0; mode < max_order; ++mode) {
        if (mode >= coords.order) break;
        product *= rows[mode][r];
      }
      sum += product;
    }
    return sum;
  }

  Coordinates coords;
  double mean;
  int rank;
  Index width;
  const T* tables[max_order] = {};
  Index last[max_order] = {};
};

template <typename T>
struct Predict {
  TENFOLD_HOST_DEVICE void operator()(Index entry) const { out[entry] = static_cast<T>(predictor(entry)); }

  Predictor<T> predictor;
  T* out;
};

/// For coordinates that are records.
struct SquaredError {
  TENFOLD_HOST_DEVICE double operator()(Index entry) const {
    const auto bits = static_cast<std::int32_t>(predictor.coords(entry, predictor.coords.order));
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    const double error = value - predictor(entry);
    return error * error;
  }

  Predictor<float> predictor;
};

/// Gives every index its row's unknowns, or those of `unseen`.
struct Expand {
  TENFOLD_HOST_DEVICE void operator()(Index element) const {
    Index index = element;
    const Index k = size.split(index);
    const bool seen = row_of_index[index + 1] > row_of_index[index];
    out[element] = seen ? table.row(0, row_of_index[index])[Column::bias + k] : static_cast<float>(unseen[k]);
  }

  Tables table;
  Divisor size;
  const int* row_of_index;
  const double* unseen;
  float* out;
};

}  // namespace tenfold::sparse
