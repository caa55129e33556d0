#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "sparse/entries.hpp"
#include "tenfold/sparse.hpp"

namespace tenfold::sparse {
namespace {

Tensor table_of(Call& call, const Tensor& biases, const Tensor& factor, const Tensor& core) {
  const Index extent = biases.size();
  const Index rank = core.extent(1);
  const Tensor table = call.zeros({1, extent + 1, 1 + rank}, factor.dtype());
  const Tensor rows = table.sliced(1, {0, extent});
  call->copy(call.take(biases).reshaped({1, extent, 1}), rows.sliced(2, {0, 1}));
  call->product(call.take(factor).reshaped({1, extent, -1}), call.take(core).reshaped({1, -1, rank}),
                rows.sliced(2, {1, rank}), {});
  const Tensor weight = call.copy(call.write({1 / static_cast<double>(extent)}), factor.dtype());
  call->product(call.copy(weight.restrided({1, 1, extent}, {0, 0, 0}), factor.dtype()), rows,
                table.sliced(1, {extent, 1}), {});
  require(std::isfinite(call.read(call->reduce(table, Reduction::largest))[0]), "a sparse model must be finite");
  return call.deliver(table, table.dtype());
}

template <typename T>
void predict_into(Session& session, const RawTensor& coords, double mean, const std::vector<Tensor>& tables,
                  const Tensor& out) {
  const Index width = tables[0].extent(2);
  Predictor<T> predictor{Coordinates::of(coords), mean, static_cast<int>(width - 1), width};
  for (std::size_t mode = 0; mode < tables.size(); ++mode) {
    predictor.tables[mode] = tables[mode].data<T>();
    predictor.last[mode] = tables[mode].extent(1) - 1;
  }
  session.operations->for_each(out.size(), Predict<T>{predictor, out.data<T>()});
}

}  // namespace

Model::Model(double mean, std::vector<Tensor> biases, std::vector<Tensor> factors, std::vector<Tensor> cores,
             const Context& context)
    : mean_(mean), biases_(std::move(biases)), factors_(std::move(factors)), cores_(std::move(cores)) {
  const Index order = std::ssize(factors_);
  require(order >= 2 && order <= max_order && std::ssize(biases_) == order && std::ssize(cores_) == order,
          "a sparse model needs biases, a factor and a core matrix for each of 2 to ", max_order, " modes");
  require(std::isfinite(mean) && !is_complex(factors_[0].dtype()), "a sparse model must be real and finite");
  for (Index mode = 0; mode < order; ++mode) {
    const Tensor& factor = factors_[mode];
    const Tensor& core = cores_[mode];
    require_alike("a sparse model", "array", {factors_[0], biases_[mode], factor, core});
    require(factor.order() == 2 && core.order() == 2 && factor.size() > 0 && core.size() > 0 &&
                biases_[mode].shape() == Shape{factor.extent(0)} &&
                core.shape() == Shape{factor.extent(1), cores_[0].extent(1)},
            "mode ", mode, " of a sparse model needs shapes (I), (I, J) and (J, R), got ", biases_[mode].shape(), ", ",
            factor.shape(), " and ", core.shape());
  }
  Call call(context, factors_[0].device());
  for (Index mode = 0; mode < order; ++mode)
    tables_.push_back(table_of(call, biases_[mode], factors_[mode], cores_[mode]));
  call.finish();
}

Shape Model::shape() const {
  Shape extents;
  for (const Tensor& factor : factors_) extents.push_back(factor.extent(0));
  return extents;
}

Tensor predict(const Model& model, const RawTensor& coords, const Context& context) {
  require_coordinates("predict", coords, std::ssize(model.tables_));
  const Tensor& like = model.tables_[0];
  require(like.device().is_cpu() || like.device() == coords.device(), "predict: coords are on ", coords.device().name(),
          " but the model is on ", like.device().name());
  Session session(context, coords.device());
  const Tensor out = session.call->allocate({coords.extent(0)}, like.dtype());
  if (out.size() > 0) {
    const RawTensor resident = session.call.resident(coords);
    Survey survey{Coordinates::of(resident)};
    std::ranges::fill(survey.last, INT64_MAX);
    require_inside(session, "predict", resident, survey);
    std::vector<Tensor> tables = model.tables_;
    for (Tensor& table : tables) table = session.call.resident(table);
    (is_wide(like.dtype()) ? predict_into<double> : predict_into<float>)(session, resident, model.mean_, tables, out);
  }
  Tensor result = session.call.deliver(out, like.dtype());
  session.call.finish();
  return result;
}

}  // namespace tenfold::sparse
