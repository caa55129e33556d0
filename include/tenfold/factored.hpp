#pragma once

#include <string_view>
#include <vector>

#include "tenfold/accuracy.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

/// What every compressed format has.
class Factored {
 public:
  const std::vector<Tensor>& cores() const { return cores_; }
  const Shape& shape() const { return shape_; }
  const Shape& ranks() const { return ranks_; }

  DType dtype() const { return cores_.front().dtype(); }
  Device device() const { return cores_.front().device(); }
  Accuracy accuracy() const { return accuracy_; }
  double error() const { return accuracy_.error; }
  bool tol_met() const { return accuracy_.tol_met; }

  /// Entries of the full tensor per entry of the cores.
  double compression() const;

 protected:
  /// Checks that there are cores, of one dtype and device. `format` names the class in errors.
  Factored(std::string_view format, std::vector<Tensor> cores, Accuracy accuracy);

  Shape shape_;
  Shape ranks_;

 private:
  std::vector<Tensor> cores_;
  Accuracy accuracy_;
};

}  // namespace tenfold
