#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/raw_tensor.hpp"

namespace tenfold::sparse {

/// Goes through text field by field. Blanks separate fields, and `#` starts a comment.
class Lines {
 public:
  /// `contents` starts at the start of line `number`.
  Lines(std::string_view contents, Index number)
      : next_(contents.data()), end_(next_ + contents.size()), number_(number) {}

  Index number() const { return number_; }
  std::string_view rest() const { return {next_, end_}; }

  /// Moves to the next field, over any number of lines. Returns false at the end.
  bool find_field() {
    while (!has_field()) {
      while (next_ != end_ && *next_ != '\n') ++next_;
      if (next_ == end_) return false;
      ++next_;
      ++number_;
    }
    return true;
  }

  /// Moves to the next field of this line, if it has one.
  bool has_field() {
    while (next_ != end_ && is_blank(*next_)) ++next_;
    return !at_field_end();
  }

  /// The fields that this line has left.
  std::vector<std::string_view> fields();

  /// These take the field that `has_field` found.
  Index index() {
    const char* start = next_;
    std::uint64_t number = 0;
    return add_digits(number) <= 18 && at_field_end() ? static_cast<Index>(number) : index_of(field_from(start));
  }

  double value() {
    constexpr double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const char* start = next_;
    next_ += *start == '-' ? 1 : 0;
    std::uint64_t number = 0;
    const Index whole = add_digits(number);
    Index decimals = 0;
    if (next_ != end_ && *next_ == '.') {
      ++next_;
      decimals = add_digits(number);
    }
    // Up to 15 digits, both numbers are exact, so their quotient is rounded correctly.
    if (whole == 0 || whole + decimals > 15 || !at_field_end()) return value_of(field_from(start));
    const double size = static_cast<double>(number) / powers[decimals];
    return *start == '-' ? -size : size;
  }

  /// Any spelling of a whole number that is not negative, such as 7.0e+00.
  Index index_of(std::string_view field) const;
  double value_of(std::string_view field) const;

  /// Throws an error that names the line.
  [[noreturn]] void fail(const std::string& message) const;

 private:
  static bool is_blank(char symbol) { return symbol == ' ' || symbol == '\t' || symbol == '\r'; }
  bool at_field_end() const { return next_ == end_ || is_blank(*next_) || *next_ == '\n' || *next_ == '#'; }

  Index add_digits(std::uint64_t& number) {
    const char* start = next_;
    const char* place = start;
    for (; place != end_ && static_cast<unsigned char>(*place - '0') < 10; ++place)
      number = 10 * number + (*place - '0');
    next_ = place;
    return place - start;
  }

  std::string_view field_from(const char* start) {
    while (!at_field_end()) ++next_;
    return {start, next_};
  }

  const char* next_;
  const char* end_;
  Index number_;
};

}  // namespace tenfold::sparse
