#include "linalg/contract.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "core/modes.hpp"
#include "core/text.hpp"
#include "linalg/contraction_order.hpp"

namespace tenfold::linalg {
namespace {

using Plan = ContractionPlan;

/// A tensor whose entries each take part in this many products repays a copy that lets BLAS read it.
constexpr Index repaying_uses = 512;

/// Contractions of operands whose labels are numbered from 0, distinct, and ordered from the slowest in memory.
class Contractor {
 public:
  Contractor(Call& call, const Shape& extents, DType dtype, Precision precision = Precision::plain)
      : call_(call), extents_(extents), dtype_(dtype), precision_(precision) {}

  /// The labels of the last result. Intermediates follow their order where that is free, which spares later copies.
  void aim_at(Shape labels) { aim_ = std::move(labels); }

  /// Fills the given `result`, or a new one whose modes are in the order that suits the operands.
  Labelled pair(Labelled a, Labelled b, const LabelSet& kept, const Labelled* result = nullptr) {
    if (a.tensor.size() < b.tensor.size()) std::swap(a, b);
    const LabelSet in_a = set_of(a.labels);
    const LabelSet in_b = set_of(b.labels);
    if (in_b.any() && ((in_a ^ in_b) & ~kept).any()) {
      return pair(summed(a, kept | in_b), summed(b, kept | in_a), kept, result);
    }
    const Shape batch = among(a.labels, in_b & kept);
    const Shape rows = among(a.labels, ~in_b & kept);
    const Shape columns = among(b.labels, ~in_a);
    const Shape terms = among(a.labels, ~kept);
    const Shape all = joined(a.labels, columns);
    const bool columns_lead = first_in_aim(columns) < first_in_aim(rows) && first_in_aim(rows) < aim_.end();
    const Shape as_matrices = joined(joined(batch, columns_lead ? columns : rows), columns_lead ? rows : columns);
    Labelled out = result != nullptr ? *result : allocate(columns.empty() ? among(a.labels, kept) : as_matrices);
    const auto plan_now = [&] { return Plan(view(a, all), view(b, all), view(out, all)); };

    call_->monitor().begin_pass(static_cast<double>(out.tensor.bytes()));
    Plan plan = plan_now();
    const bool large = static_cast<double>(plan.batch.size * plan.rows.size * plan.columns.size) *
                           static_cast<double>(plan.terms.size) >
                       call_->traits().flops_per_operation / 64;
    if (large && suits_blas(plan) && plan.terms.count > 1 && plan.rows.size >= repaying_uses) {
      b = copied(b,
                 allocate(joined<Index>({batch, terms, columns})));  // which often spares the larger operand its copy
      plan = plan_now();
    }
    const Plan::Member of_a = plan.swapped ? &Plan::Offsets::b : &Plan::Offsets::a;
    const Plan::Member of_b = plan.swapped ? &Plan::Offsets::a : &Plan::Offsets::b;
    const bool copy_a = large && needs_copy(plan, of_a, plan.swapped ? plan.columns : plan.rows, plan.terms);
    const bool copy_b = large && needs_copy(plan, of_b, plan.swapped ? plan.rows : plan.columns, plan.terms);
    const bool copy_out = large && needs_copy(plan, &Plan::Offsets::out, plan.rows, plan.columns);
    if (!copy_a && !copy_b && !copy_out) {
      call_->contract(plan, precision_);
      return out;
    }
    const Shape term_order = copy_a && !copy_b ? among(b.labels, ~kept) : terms;
    if (copy_a) a = copied(a, allocate(joined<Index>({batch, rows, term_order})));
    if (copy_b)
      b = copied(b, allocate(plan.entrywise ? among(all, in_b) : joined<Index>({batch, term_order, columns})));
    const Labelled target = copy_out ? std::exchange(out, allocate(as_matrices)) : Labelled{};
    call_->contract(plan_now(), precision_);
    return copy_out && result != nullptr ? copied(out, target) : out;
  }

  /// The operand, summed over the labels that are not `kept`.
  Labelled summed(const Labelled& operand, const LabelSet& kept, const Labelled* result = nullptr) {
    if ((set_of(operand.labels) & ~kept).none()) return result == nullptr ? operand : copied(operand, *result);
    return pair(operand, {call_->one(dtype_), {}}, kept, result);
  }

 private:
  Shape::const_iterator first_in_aim(const Shape& labels) const { return std::ranges::find_first_of(aim_, labels); }

  /// Whether the tensor is read so sparsely where it lies that a transposed copy is faster. BLAS, which takes large
  /// products in all but single precision, also needs each index to be one mode.
  bool needs_copy(const Plan& plan, Plan::Member tensor, const Plan::Group& first, const Plan::Group& second) const {
    if (plan.entrywise) {  // it runs along the larger operand, which the other may cross
      const bool along_terms = plan.runs_along_terms();
      return tensor == &Plan::Offsets::b && plan.cache_lines(along_terms ? plan.terms : plan.batch, tensor) > 12 &&
             plan.cache_lines(along_terms ? plan.terms : plan.batch, &Plan::Offsets::a) <= 4;
    }
    if (copies_for_blas(plan) && !(plan.is_strided(first, tensor) && plan.is_strided(second, tensor))) return true;
    return std::min(plan.cache_lines(first, tensor), plan.cache_lines(second, tensor)) > 12;
  }

  bool suits_blas(const Plan& plan) const { return dtype_ != DType::float32 && plan.columns.size >= 48; }

  /// Whether every tensor that BLAS could not read is used often enough to repay its copy.
  bool copies_for_blas(const Plan& plan) const {
    const auto repays = [&](Plan::Member tensor, const Plan::Group& first, const Plan::Group& second,
                            const Plan::Group& uses) {
      return uses.size >= repaying_uses || (plan.is_strided(first, tensor) && plan.is_strided(second, tensor));
    };
    return suits_blas(plan) && repays(&Plan::Offsets::a, plan.rows, plan.terms, plan.columns) &&
           repays(&Plan::Offsets::b, plan.columns, plan.terms, plan.rows) &&
           repays(&Plan::Offsets::out, plan.rows, plan.columns, plan.terms);
  }

  Labelled allocate(const Shape& labels) { return {call_->allocate(picked(extents_, labels), dtype_), labels}; }

  Labelled copied(const Labelled& from, Labelled to) {
    call_->copy(view(from, to.labels), to.tensor);
    return to;
  }

  /// The operand with one mode for each of the labels, of stride 0 where it lacks the label.
  Tensor view(const Labelled& operand, const Shape& labels) const {
    Shape strides(labels.size());
    for (Index mode = 0; mode < operand.tensor.order(); ++mode) {
      strides[std::ranges::find(labels, operand.labels[mode]) - labels.begin()] = operand.tensor.stride(mode);
    }
    return operand.tensor.restrided(picked(extents_, labels), std::move(strides));
  }

  Call& call_;
  const Shape& extents_;
  DType dtype_;
  Precision precision_;
  Shape aim_;
};

/// Numbers the labels from 0, and leaves out those of extent 1.
class Numbering {
 public:
  /// The operand as `Contractor` needs it. A repeated label selects a diagonal, whose stride is the sum.
  Labelled adopt(const Labelled& operand) {
    std::vector<std::pair<Index, Index>> modes;  // number, stride
    for (Index mode = 0; mode < operand.tensor.order(); ++mode) {
      if (operand.tensor.extent(mode) == 1) continue;
      const Index number = std::ranges::find(labels_, operand.labels[mode]) - labels_.begin();
      if (number == std::ssize(labels_)) {
        require(labels_.size() < LabelSet().size(), "a contraction is limited to ", LabelSet().size(), " indices");
        labels_.push_back(operand.labels[mode]);
        extents_.push_back(operand.tensor.extent(mode));
      }
      auto found = std::ranges::find(modes, number, &std::pair<Index, Index>::first);
      if (found == modes.end()) found = modes.insert(found, {number, 0});
      found->second += operand.tensor.stride(mode);
    }
    std::ranges::sort(modes, std::greater{}, [](const auto& mode) { return std::abs(mode.second); });
    Shape numbers(modes.size());
    Shape shape(modes.size());
    Shape strides(modes.size());
    for (std::size_t mode = 0; mode < modes.size(); ++mode) {
      std::tie(numbers[mode], strides[mode]) = modes[mode];
      shape[mode] = extents_[numbers[mode]];
    }
    return {operand.tensor.restrided(std::move(shape), std::move(strides)), std::move(numbers)};
  }

  Index extent(Index label) const {
    const auto found = std::ranges::find(labels_, label);
    return found == labels_.end() ? 1 : extents_[found - labels_.begin()];
  }

  const Shape& extents() const { return extents_; }

 private:
  Shape labels_;
  Shape extents_;
};

}  // namespace

void contract_pair(Call& call, const Shape& extents, const Labelled& a, const Labelled& b, const Labelled& out,
                   Precision precision) {
  Contractor(call, extents, out.tensor.dtype(), precision).pair(a, b, set_of(out.labels), &out);
}

void copy(Call& call, const Shape& extents, const Labelled& from, const Labelled& to) {
  Contractor(call, extents, to.tensor.dtype()).summed(from, set_of(to.labels), &to);
}

Tensor contract(Call& call, std::vector<Labelled> operands, const Shape& kept, Tensor out) {
  Numbering numbering;
  std::vector<LabelSet> sets;
  for (Labelled& operand : operands) {
    operand = numbering.adopt(operand);
    sets.push_back(set_of(operand.labels));
  }
  Shape shape;
  shape.reserve(kept.size());
  for (const Index label : kept) shape.push_back(numbering.extent(label));
  if (out.data() == nullptr) out = call->allocate(shape, operands.front().tensor.dtype());
  const Labelled result = numbering.adopt({out, kept});

  Contractor contractor(call, numbering.extents(), operands.front().tensor.dtype());
  if (operands.size() > 2) contractor.aim_at(result.labels);
  if (operands.size() == 1) contractor.summed(operands.front(), set_of(result.labels), &result);
  for (const auto& [first, second, needed] : contraction_order(sets, set_of(result.labels), numbering.extents())) {
    operands[first] = contractor.pair(std::move(operands[first]), std::move(operands[second]), needed,
                                      operands.size() == 2 ? &result : nullptr);
    operands.erase(operands.begin() + static_cast<Index>(second));
  }
  return out;
}

}  // namespace tenfold::linalg
