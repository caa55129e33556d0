#pragma once

#include <string_view>
#include <vector>

#include "backend/call.hpp"
#include "backend/sparse/operations.hpp"
#include "tenfold/sparse_tensor.hpp"

namespace tenfold::sparse {

/// A call with its sparse operations.
struct Session {
  Session(const Context& context, Device home, std::uint64_t seed = 0)
      : call(context, home, seed), operations(call->sparse_operations()) {}

  RawTensor integers(const Shape& shape) { return call->allocate_raw(shape, 4); }

  /// A vector of 32-bit integers, on the host.
  std::vector<int> read(const RawTensor& numbers) {
    std::vector<int> host(numbers.size());
    call->download(numbers, RawTensor(host.data(), 4, numbers.shape()));
    return host;
  }

  Call call;
  std::unique_ptr<Operations> operations;
};

template <typename T = int>
T* first_of(const RawTensor& tensor) {
  return static_cast<T*>(tensor.data());
}

/// Throws unless these are coordinates of the given order.
void require_coordinates(std::string_view caller, const RawTensor& coords, Index order);

/// Throws unless the tensor's parts agree, and its values are real.
void require_entries(std::string_view caller, const SparseTensor& x);

/// Runs the survey, and throws an error that names the first entry outside the shape.
void require_inside(Session& session, std::string_view caller, const RawTensor& coords, const Survey& survey);

/// The caller's entries on the working device, with values of mean 0 and variance 1. The indices that occur are
/// renumbered as rows, so that work does not grow with those that do not.
struct Entries {
  Entries(Session& session, const SparseTensor& x);

  Index count() const { return records.extent(0); }
  Index order() const { return std::ssize(rows); }

  /// The modes, by falling number of rows.
  Shape longest_first() const;

  /// The rows of the records from `first` on.
  Coordinates coordinates(Index first = 0) const;

  /// (count, order + 1): rows, and the bits of a float. The last `held` are held out.
  RawTensor records;
  Index held = 0;

  /// For each mode, how many indices occur, and how many of them lie under each index up to the extent.
  Shape rows;
  std::vector<RawTensor> row_of_index;

  double mean = 0;
  double deviation = 0;
};

}  // namespace tenfold::sparse
