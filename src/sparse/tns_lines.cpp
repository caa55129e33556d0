#include "sparse/tns_lines.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/text.hpp"

namespace tenfold::sparse {
namespace {

/// Short, and in printable ASCII whatever the file holds.
std::string shown(std::string_view field) {
  constexpr std::size_t longest = 30;
  std::string result = "'";
  for (const char symbol : field.substr(0, longest)) result += symbol >= ' ' && symbol <= '~' ? symbol : '?';
  return result + (field.size() > longest ? "...'" : "'");
}

template <typename T>
std::errc read_whole(std::string_view field, T& number) {
  if (field.size() > 1 && field[0] == '+' && field[1] != '-') field.remove_prefix(1);
  const char* first = &*field.begin();
  const auto [stop, error] = std::from_chars(first, first + field.size(), number);
  return stop == first + field.size() ? error : std::errc::invalid_argument;
}

}  // namespace

std::vector<std::string_view> Lines::fields() {
  constexpr std::size_t plenty = 1000;
  const char* start = next_;
  std::vector<std::string_view> found;
  while (has_field()) {
    if (found.size() == plenty) fail(text("it has over ", plenty, " fields"));
    if (std::find(start, next_, '\r') != next_)
      fail("a carriage return alone does not end a line; save it with line feeds");
    found.push_back(field_from(next_));
    start = next_;
  }
  return found;
}

Index Lines::index_of(std::string_view field) const {
  Index index = 0;
  if (read_whole(field, index) != std::errc{}) {
    const double number = value_of(field);
    if (number != std::floor(number)) fail(text("index ", shown(field), " is not a whole number"));
    if (std::abs(number) >= 0x1p53) fail(text("index ", shown(field), " is too large"));
    index = static_cast<Index>(number);
  }
  if (index < 0) fail(text("index ", index, " is negative"));
  if (index == INT64_MAX) fail(text("index ", index, " is too large"));
  return index;
}

double Lines::value_of(std::string_view field) const {
  double value = 0;
  const std::errc error = read_whole(field, value);
  if (error == std::errc::invalid_argument) fail(text(shown(field), " is not a number"));
  if (error != std::errc{}) fail(text(shown(field), " is beyond the range of float64"));
  if (!std::isfinite(value)) fail(text(shown(field), " is not finite; leave missing entries out"));
  return value;
}

void Lines::fail(const std::string& message) const { throw InvalidArgument(text("line ", number_, ": ", message)); }

}  // namespace tenfold::sparse
