#include "linalg/summary.hpp"

#include <algorithm>
#include <cmath>

namespace tenfold::linalg {
namespace {

Summary on_device(Call& call, const Tensor& values) {
  const auto reduced = [&](const Tensor& all, Reduction how) { return call->reduce(all.reshaped({1, -1}), how); };
  const std::vector<double> found = call.read_each(
      {reduced(call->raise(values, Power::root, 0), Reduction::energy),
       reduced(call->raise(values, Power::inverse_root, -1), Reduction::largest), reduced(values, Reduction::largest)});
  return {found[0], 1 / (found[1] * found[1]), found[2]};
}

Summary on_host(const std::vector<double>& values) {
  Summary summary{0, HUGE_VAL, 0};
  for (const double value : values)
    summary = {summary.sum + value, std::min(summary.least, value), std::max(summary.largest, value)};
  return summary;
}

}  // namespace

Summary summarize(Call& call, const Tensor& values) {
  const Summary summary = values.size() > 8192 ? on_device(call, values) : on_host(call.read(values));
  return std::isnan(summary.sum) ? Summary{HUGE_VAL, 0, HUGE_VAL} : summary;
}

}  // namespace tenfold::linalg
