#include "tenfold/factored.hpp"

#include <utility>

#include "core/text.hpp"

namespace tenfold {

Factored::Factored(std::string_view format, std::vector<Tensor> cores, Accuracy accuracy)
    : cores_(std::move(cores)), accuracy_(accuracy) {
  require(!cores_.empty(), format, ": at least one core is needed");
  require_alike(format, "core", cores_);
}

double Factored::compression() const {
  double dense = 1;
  double stored = 0;
  for (const Index extent : shape_) dense *= static_cast<double>(extent);
  for (const Tensor& core : cores_) stored += static_cast<double>(core.size());
  return dense / stored;
}

}  // namespace tenfold
