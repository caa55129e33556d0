#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenfold/context.hpp"
#include "tenfold/sparse_tensor.hpp"

namespace tenfold::sparse {

/// Tucker with a Kruskal core. With C_n = A_n B_n, an entry is mean + Σ_n bias_n[i_n] + Σ_r Π_n C_n[i_n, r].
class Model {
 public:
  /// For each of 2 to 10 modes: biases (extent), a factor A (extent, J) and a core matrix B (J, R). All are real and
  /// finite, and of one dtype and device. The C_n are computed here, on the context's stream.
  Model(double mean, std::vector<Tensor> biases, std::vector<Tensor> factors, std::vector<Tensor> cores,
        const Context& context = {});

  double mean() const { return mean_; }
  const std::vector<Tensor>& biases() const { return biases_; }
  const std::vector<Tensor>& factors() const { return factors_; }
  const std::vector<Tensor>& cores() const { return cores_; }
  Shape shape() const;

  friend Tensor predict(const Model& model, const RawTensor& coords, const Context& context);

 private:
  double mean_;
  std::vector<Tensor> biases_;
  std::vector<Tensor> factors_;
  std::vector<Tensor> cores_;

  /// The biases beside C_n, over one more row that holds their means.
  std::vector<Tensor> tables_;
};

/// The model at each row of `coords`, which are as in `SparseTensor`. An index beyond its extent counts as one that
/// was never seen. The result lives where `coords` do; the model lives there too, or on the host.
Tensor predict(const Model& model, const RawTensor& coords, const Context& context = {});

enum class Method : std::uint8_t {
  als,  ///< row-wise least squares, up to a core rank of 64
  sgd   ///< stochastic gradients; on several threads its results vary by rounding from run to run
};

struct FitOptions {
  /// J.
  Index rank = 16;

  /// R, at most 128. By default it is J.
  std::optional<Index> core_rank{};

  /// By default, least squares wherever it applies.
  std::optional<Method> method{};

  /// Runs exactly this many. By default, the fit stops once the error on held-out entries has stopped falling.
  std::optional<Index> epochs{};

  /// The first step of `sgd`, as a share of Newton's. A step that diverges is taken back and shortened.
  std::optional<double> step{};

  std::uint64_t seed = 0;
};

/// Errors are root mean squares, in the units of the values.
struct Epoch {
  /// Measured in passing, and so a little behind.
  double train_rmse;

  /// NaN if there are too few entries to hold any out.
  double held_out_rmse;

  double seconds;
};

struct Fit {
  Model model;
  Method method;
  std::vector<Epoch> history;

  /// The epoch that the model comes from, before one more over all entries, counted from 1.
  Index best_epoch;
};

/// Fits squared error with an L2 penalty that is learned from the data. The values may have any scale.
Fit fit(const SparseTensor& x, const FitOptions& options = {}, const Context& context = {});

}  // namespace tenfold::sparse
