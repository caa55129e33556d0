#include "linalg/scaling.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {

namespace {

void require_finite(std::string_view caller, double largest) {
  require(std::isfinite(largest), caller, ": the input contains NaN or infinity");
}

}  // namespace

bool is_safe(double energy, DType dtype) {
  // Subspace iteration squares it again. Single-precision products must hold it, and its small tails.
  return is_wide(dtype) ? energy > 1e-45 && energy < 1e45 : energy > 1e-20 && energy < 1e34;
}

void check_scale(const Source& source, const std::vector<double>& energies) {
  if (source.scale() == Source::Scale::safe) return;
  if (!std::ranges::all_of(energies, [&](double energy) { return is_safe(energy, source.dtype()); }))
    throw UnsafeScale(energies.front());
}

int exponent_of(std::string_view caller, double magnitude) {
  require_finite(caller, magnitude);
  return magnitude == 0 ? 0 : std::clamp(std::ilogb(magnitude), -1022, 1022);
}

Normalized normalize(Call& call, std::string_view caller, const Tensor& input) {
  Normalized result{call.take(input), {}, true};
  std::vector<double> factors;
  for (const double largest : call.read(call->reduce(result.tensor, Reduction::largest))) {
    result.all_zero = result.all_zero && largest == 0;
    result.exponents.push_back(exponent_of(caller, largest));
    factors.push_back(std::ldexp(1.0, -result.exponents.back()));
  }
  if (result.all_zero) return result;
  if (result.tensor.data() == input.data()) result.tensor = call.copy(input, input.dtype());
  call->scale(result.tensor.reshaped({1, input.extent(0), -1}), call.write(factors));
  return result;
}

std::vector<double> require_finite(Call& call, std::string_view caller, const std::vector<Tensor>& tensors) {
  std::vector<double> largest = call.read(call->reduce_each(tensors, Reduction::largest));
  for (const double value : largest) require_finite(caller, value);
  return largest;
}

void restore_scale(Call& call, std::string_view caller, const std::vector<Tensor>& cores, double exponent,
                   DType dtype) {
  const bool last_takes_all = std::abs(exponent) <= (is_wide(dtype) ? 900 : 80);
  for (Index left = last_takes_all ? 1 : std::ssize(cores); left > 0; --left) {
    const double share = std::trunc(exponent / static_cast<double>(left));
    require(share < (is_wide(dtype) ? 1024 : 128), caller, ": the result overflows ", name(dtype));
    multiply_by(call, cores[cores.size() - left], std::exp2(share));
    exponent -= share;
  }
}

}  // namespace tenfold::linalg
