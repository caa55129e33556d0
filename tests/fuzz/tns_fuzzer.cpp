// A libFuzzer target: any bytes are refused with a printable message, or read as a tensor that survives being written.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "tenfold/error.hpp"
#include "tenfold/tns.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tenfold;
  if (size == 0) return 0;
  sparse::ParseOptions options;
  if (data[0] % 3 < 2) options.index_base = data[0] % 3;
  if (data[0] / 3 % 5 > 0) options.order = data[0] / 3 % 5;
  sparse::Parsed parsed{};
  try {
    parsed = sparse::parse_tns({reinterpret_cast<const char*>(data) + 1, size - 1}, options);
  } catch (const InvalidArgument& error) {
    const std::string_view message = error.what();
    if (std::any_of(message.begin(), message.end(), [](char symbol) { return symbol < ' ' || symbol > '~'; }))
      std::abort();
    return 0;
  }
  if (options.order || parsed.tensor.values.size() == 0) return 0;
  const std::string lines = sparse::format_tns(parsed.tensor, parsed.index_base);
  const sparse::Parsed again = sparse::parse_tns(lines, {.index_base = parsed.index_base});
  if (sparse::format_tns(again.tensor, again.index_base) != lines) std::abort();
  return 0;
}
