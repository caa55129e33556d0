#pragma once

#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/error.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

inline std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '(';
  for (std::size_t mode = 0; mode < shape.size(); ++mode) stream << (mode == 0 ? "" : ", ") << shape[mode];
  return stream << ')';
}

template <typename... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <typename... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) throw InvalidArgument(text(message...));
}

/// Throws unless the tensors, each of which is a `noun`, have one dtype and one device.
inline void require_alike(std::string_view caller, std::string_view noun, const std::vector<Tensor>& tensors) {
  const Tensor& first = tensors.front();
  for (std::size_t index = 1; index < tensors.size(); ++index) {
    const Tensor& other = tensors[index];
    if (other.dtype() == first.dtype() && other.device() == first.device()) continue;
    require(other.dtype() == first.dtype(), caller, ": ", noun, ' ', index, " is ", name(other.dtype()), " but ", noun,
            " 0 is ", name(first.dtype()));
    require(other.device() == first.device(), caller, ": ", noun, ' ', index, " is on ", other.device().name(), " but ",
            noun, " 0 is on ", first.device().name());
  }
}

}  // namespace tenfold
