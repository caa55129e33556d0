#pragma once

#include <optional>
#include <vector>

#include "tubal/truncation.hpp"

namespace tenfold::tubal {

/// Which entries are observed.
struct Coverage {
  /// The number in each horizontal slice, and in each lateral one.
  std::vector<double> rows;
  std::vector<double> columns;

  double observed;
  bool whole_tubes;
};

Coverage coverage_of(Call& call, const Tensor& data);

/// Alternating least squares on the entries of a tensor that are not NaN. Its state is an SVD of each frequency.
class Fit {
 public:
  /// The slices' thin SVDs, with the values on the host.
  struct Model {
    Tensor u;
    std::vector<double> s;
    Tensor vh;
  };

  /// Sums of squares.
  struct Errors {
    double fitted;
    double held_out;
  };

  /// Starts from zero. `holding_out` says which entries to leave out for now.
  Fit(Call& call, Tensor data, const Coverage& coverage, Observation holding_out);

  /// Adds components of size zero.
  void grow(Index rank);

  /// Keeps the leading components.
  void shrink(Index rank);

  void use_all_entries();

  /// Refits each side once. The penalty is `strength` times that which just silences noise of the residual's size.
  void sweep(double strength);

  /// The errors of the present model.
  Errors errors();

  Index rank() const { return model_.u.extent(2); }

  /// The components that stand above the noise: the most at any frequency, and their number over all of them.
  struct Live {
    Index rank = 1;
    double total = 0;
  };

  Live live(double strength);

  const Model& model() const { return model_; }
  void restore(const Model& model);

  std::vector<LowRankSlices> terms();

 private:
  Tensor weighted_rows(const Tensor& rows, const std::vector<double>& weights);
  double row_energy(const Tensor& rows, const std::vector<double>& weights);

  /// Observes the tensor whose slices are basis · rows, or their transposes, and leaves it in `tubes_`.
  Errors observe(const Tensor& basis, const Tensor& rows, bool flipped, Observation::Value value);

  /// The spectrum of `tubes_`, projected on the basis.
  Tensor gradient(const Tensor& basis, bool flipped);

  /// That of the model's residual, from which it also estimates the noise.
  Tensor residual_gradient(const Tensor& basis, bool flipped);

  void refit(bool flipped, double strength);

  Call& call_;
  Tensor data_;
  const Coverage& coverage_;
  Observation observation_;
  Frequencies frequencies_;
  double share_;
  Tensor tubes_, slices_;
  Model model_;

  /// For each frequency, the variance of the residual's entries.
  std::vector<double> noise_, last_held_noise_;
  double flattery_ = 1;

  /// Whether `tubes_` holds the present model's residual, and then its errors.
  std::optional<Errors> known_;
};

}  // namespace tenfold::tubal
