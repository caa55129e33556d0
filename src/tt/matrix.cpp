#include <algorithm>
#include <numeric>
#include <utility>

#include "linalg/contract.hpp"
#include "network/operands.hpp"
#include "tenfold/tt_matrix.hpp"
#include "tt/sweep.hpp"

namespace tenfold::tt {
namespace {

using linalg::Labelled;

/// Shape (r, rows, columns, r'), on the working device.
Tensor core_of(Call& call, const Matrix& matrix, Index mode) {
  const Tensor core = call.take(matrix.train().cores()[mode]);
  return core.reshaped({core.extent(0), matrix.row_shape()[mode], matrix.col_shape()[mode], core.extent(2)});
}

/// The strides of the digits of an index whose own stride is given.
Shape digit_strides(const Shape& digits, Index stride) {
  Shape strides(digits.size());
  for (Index mode = std::ssize(digits) - 1; mode >= 0; stride *= digits[mode--]) strides[mode] = stride;
  return strides;
}

Shape counting(Index first, Index count) {
  Shape labels(count);
  std::iota(labels.begin(), labels.end(), first);
  return labels;
}

/// The cores, with the row digits labelled from 0 and the column digits from d.
std::vector<Labelled> labelled_cores(Call& call, const Matrix& matrix) {
  const Index order = std::ssize(matrix.row_shape());
  std::vector<Labelled> cores;
  cores.reserve(order + 1);
  for (Index mode = 0; mode < order; ++mode) {
    cores.push_back({core_of(call, matrix, mode), {2 * order + mode, mode, order + mode, 2 * order + mode + 1}});
  }
  return cores;
}

void require_digits(std::string_view caller, const Shape& row_shape, const Shape& col_shape) {
  require(!row_shape.empty() && row_shape.size() == col_shape.size(), caller,
          ": row_shape and col_shape need the same number of modes, at least one, got ", row_shape, " and ", col_shape);
  require(std::min(std::ranges::min(row_shape), std::ranges::min(col_shape)) >= 1, caller,
          ": every extent must be at least 1, got ", row_shape, " and ", col_shape);
}

}  // namespace

Matrix::Matrix(TensorTrain train, Shape row_shape, Shape col_shape)
    : train_(std::move(train)), row_shape_(std::move(row_shape)), col_shape_(std::move(col_shape)) {
  require_digits("TTMatrix", row_shape_, col_shape_);
  Shape pairs;
  for (std::size_t mode = 0; mode < row_shape_.size(); ++mode)
    pairs.push_back(element_count({row_shape_[mode], col_shape_[mode]}));
  require(pairs == train_.shape(), "TTMatrix: rows ", row_shape_, " and columns ", col_shape_,
          " need a train of shape ", pairs, ", got ", train_.shape());
}

Matrix decompose_matrix(const Tensor& w, const Shape& row_shape, const Shape& col_shape,
                        const TruncationOptions& options, const Context& context) {
  constexpr const char* caller = "tt.decompose_matrix";
  require_digits(caller, row_shape, col_shape);
  const Shape sides{element_count(row_shape), element_count(col_shape)};
  require(w.shape() == sides, caller, ": row_shape ", row_shape, " and col_shape ", col_shape,
          " describe a matrix of shape ", sides, ", got ", w.shape());
  const Shape row_strides = digit_strides(row_shape, w.stride(0));
  const Shape col_strides = digit_strides(col_shape, w.stride(1));
  Shape digits;
  Shape strides;
  Shape pairs;
  for (std::size_t mode = 0; mode < row_shape.size(); ++mode) {
    digits.insert(digits.end(), {row_shape[mode], col_shape[mode]});
    strides.insert(strides.end(), {row_strides[mode], col_strides[mode]});
    pairs.push_back(row_shape[mode] * col_shape[mode]);
  }
  require(context.comm == nullptr, caller, ": a TT matrix cannot be shared among processes");
  const auto sweep_pairs = [&](Call& call, const linalg::Bulk& x, linalg::Source::Scale scale, linalg::Budget& budget) {
    return sweep(call, x.reshaped(pairs), scale, budget);
  };
  const auto [cores, accuracy] = linalg::decompose(caller, w.restrided(digits, strides), options, context, [&](Index) {
    return linalg::Method{std::ssize(pairs) - 1, sweep_pairs};
  });
  return {TensorTrain(cores, accuracy), row_shape, col_shape};
}

Tensor full(const Matrix& matrix, const Context& context) {
  const Shape sides{element_count(matrix.row_shape()), element_count(matrix.col_shape())};
  Call call(context, matrix.train().device());
  const Tensor digits =
      linalg::contract(call, labelled_cores(call, matrix), counting(0, 2 * std::ssize(matrix.row_shape())));
  const Tensor dense = call.deliver(digits, digits.dtype());
  call.finish();
  return dense.reshaped(sides);
}

Matrix transpose(const Matrix& matrix, const Context& context) {
  const TensorTrain& train = matrix.train();
  Call call(context, train.device());
  std::vector<Tensor> cores;
  for (const Tensor& core : train.cores()) {
    const Tensor flipped = core_of(call, matrix, std::ssize(cores)).permuted({0, 2, 1, 3});
    cores.push_back(call.copy(flipped, train.dtype()).reshaped(core.shape()));
  }
  return {TensorTrain(network::finish_cores(call, cores, train.dtype()), train.accuracy()), matrix.col_shape(),
          matrix.row_shape()};
}

Matrix adjoint(const Matrix& matrix, const Context& context) {
  return transpose({conjugate(matrix.train(), context), matrix.row_shape(), matrix.col_shape()}, context);
}

Matrix product(const Matrix& a, const Matrix& b, const Context& context) {
  network::require_same_extents("product", "the summed mode", a.col_shape(), b.row_shape());
  require_alike("product", "operand", {a.train().cores().front(), b.train().cores().front()});
  Call call(context, a.train().device());
  std::vector<Tensor> cores;
  for (Index mode = 0; mode < std::ssize(a.row_shape()); ++mode) {
    network::begin_node(call, mode, a.row_shape().size());
    const Tensor core = linalg::contract(
        call, {{core_of(call, a, mode), {0, 2, 6, 4}}, {core_of(call, b, mode), {1, 6, 3, 5}}}, counting(0, 6));
    cores.push_back(core.reshaped({core.extent(0) * core.extent(1), -1, core.extent(4) * core.extent(5)}));
  }
  return {TensorTrain(network::finish_cores(call, cores, a.train().dtype())), a.row_shape(), b.col_shape()};
}

TensorTrain product(const Matrix& a, const TensorTrain& x, const Context& context) {
  return product(a, Matrix(x, x.shape(), Shape(x.shape().size(), 1)), context).train();
}

Tensor product(const Matrix& a, const Tensor& x, const Context& context) {
  const Index order = std::ssize(a.row_shape());
  const Index columns = element_count(a.col_shape());
  require((x.order() == 1 || x.order() == 2) && x.extent(0) == columns, "product: a matrix of ", columns,
          " columns needs a vector or a matrix with as many rows, got shape ", x.shape());
  require_alike("product", "operand", {a.train().cores().front(), x});
  Shape result_shape = x.shape();
  result_shape.front() = element_count(a.row_shape());
  if (element_count(result_shape) == 0)
    return Call({.stream = context.stream}, x.device())->allocate(result_shape, x.dtype());

  Call call(context, x.device());
  const Tensor dense = call.resident(x);
  Shape digits = a.col_shape();
  Shape strides = digit_strides(digits, dense.stride(0));
  Shape labels = counting(order, order);
  Shape kept = counting(0, order);
  if (x.order() == 2) {
    digits.push_back(dense.extent(1));
    strides.push_back(dense.stride(1));
    labels.push_back(-1);
    kept.push_back(-1);
  }
  std::vector<Labelled> operands = labelled_cores(call, a);
  operands.push_back({dense.restrided(digits, strides), labels});
  const Tensor result = call.deliver(linalg::contract(call, operands, kept), x.dtype());
  call.finish();
  return result.reshaped(result_shape);
}

}  // namespace tenfold::tt
