#include <charconv>
#include <cmath>

#include "backend/cpu/threads.hpp"
#include "core/text.hpp"
#include "sparse/entries.hpp"
#include "tenfold/tns.hpp"

namespace tenfold::sparse {

std::string format_tns(const SparseTensor& x, Index index_base) {
  require_entries("write", x);
  require(x.values.device().is_cpu(), "write: the tensor must be on the host");
  const Coordinates coords = Coordinates::of(x.coords);
  const Index count = x.values.size();
  constexpr Index chunk = 1 << 14;
  std::vector<std::string> parts(ceil_div(count, chunk));
  const Context context;
  Monitor monitor(context);
  cpu::parallel_for(monitor, std::ssize(parts), 100 * static_cast<double>(count), [&](Index part) {
    std::string lines;
    const auto put = [&](auto number, char after) {
      char digits[32];
      lines.append(digits, std::to_chars(digits, std::end(digits), number).ptr) += after;
    };
    const auto put_value = [&](auto value) {
      require(std::isfinite(value), "write: values must be finite, got ", value);
      put(value, '\n');
    };
    for (Index entry = part * chunk; entry < std::min(count, (part + 1) * chunk); ++entry) {
      for (int mode = 0; mode < coords.order; ++mode) {
        const Index index = coords(entry, mode);
        require(index >= 0 && index < x.shape[mode], "write: index ", index, " is outside an extent of ",
                x.shape[mode]);
        put(index + index_base, ' ');
      }
      const Index place = entry * x.values.stride(0);
      is_wide(x.values.dtype()) ? put_value(x.values.data<double>()[place]) : put_value(x.values.data<float>()[place]);
    }
    parts[part] = std::move(lines);
  });
  std::string whole;
  for (const std::string& part : parts) whole += part;
  return whole;
}

}  // namespace tenfold::sparse
