#include "linalg/source.hpp"

namespace tenfold::linalg {

Tensor Source::whole(Call& call) {
  Tensor all = call->allocate(shape_, dtype_);
  pass(call, [&](const Tensor& block, Range range) { call->copy(block, all.sliced(2, range)); });
  return all;
}

Tensor TensorSource::whole(Call& call) {
  if (data_.device() != call->device()) data_ = call.take(data_);
  return data_;
}

void TensorSource::read(Call& call, const Visitor& visit) {
  if (data_.device() == call->device()) return visit(data_, {.count = slab_columns()});
  const Tensor resident = call->allocate(data_.shape(), dtype());
  const Shape matrix{slabs() * rows(), slab_columns()};
  call->upload(data_.reshaped(matrix), resident.reshaped(matrix),
               [&](Range range) { visit(resident.sliced(2, range), range); });
  data_ = resident;
}

}  // namespace tenfold::linalg
