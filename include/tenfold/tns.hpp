#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tenfold/context.hpp"
#include "tenfold/sparse_tensor.hpp"

namespace tenfold::sparse {

struct ParseOptions {
  /// The first index, 0 or 1. By default it is 0 if every mode has a 0, and 1 if none has.
  std::optional<Index> index_base{};

  /// If given, lines may also have indices alone, and their values are then NaN.
  std::optional<Index> order{};
};

struct Parsed {
  /// On the host, with 64-bit coordinates and float64 values.
  SparseTensor tensor;
  Index index_base;
};

/// Reads FROSTT's text format, with or without Tensor Toolbox's header, on all threads. An error names its line.
Parsed parse_tns(std::string_view contents, const ParseOptions& options = {}, const Context& context = {});

/// The lines of a host tensor's entries, with the fewest digits that read back as the same values.
std::string format_tns(const SparseTensor& x, Index index_base = 1);

}  // namespace tenfold::sparse
