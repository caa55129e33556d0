#include "physics/tree.hpp"

#include <cmath>

#include "linalg/products.hpp"

namespace tenfold::physics {
namespace {

using blocks::Sum;
using blocks::Term;

/// Contiguous tensors of an isometry's shape (left, right, above), in each of the ways that they are matrices.
class Views {
 public:
  /// One tensor, or a stack of them.
  explicit Views(const Tensor& tensors)
      : first_(Operand(Tensor(tensors.data(), tensors.dtype(), {tensors.shape().end() - 3, tensors.shape().end()}))) {}

  Matrices by_left(Index first = 0, Index count = 1) const {
    return stack(first, count, first_.count, first_.rows * first_.columns);
  }
  Matrices by_above(Index first = 0, Index count = 1) const {
    return stack(first, count, first_.count * first_.rows, first_.columns);
  }

  /// One tensor, as a matrix (right, above) for each left index.
  Matrices by_right(Index number = 0) const {
    Matrices result = first_;
    result.data = by_left(number).data;
    return result;
  }

 private:
  Matrices stack(Index first, Index count, Index rows, Index columns) const {
    Matrices all = first_;
    all.rows = rows;
    all.columns = all.row_stride = columns;
    all.column_stride = 1;
    all.stride = rows * columns;
    return all.part(first, count);
  }

  Matrices first_;
};

/// The stack h, Aₖ, Bₖ of a train of two sites, on the host.
std::vector<Number> physical_operators(const OperatorTrain& pair) {
  const Index d = pair.sites[0].extent;
  const Index pairs = pair.sites[0].channels_after - 2;
  std::vector<Number> entries((1 + 2 * pairs) * d * d);
  for (const OperatorSite& site : pair.sites) {
    for (const Transition& t : site.transitions) {
      if (t.from != t.to)
        entries[((t.from == idle ? t.to - 1 : pairs + t.from - 1) * d + t.row) * d + t.column] += t.value;
    }
  }
  return entries;
}

}  // namespace

Tree::Tree(Call& call, const OperatorTrain& pair, const std::vector<Tensor>& isometries)
    : call_(call), pairs_(pair.sites[0].channels_after - 2) {
  const DType dtype = isometries.front().dtype();
  const Index count = operator_count();
  numbers_ = call.zeros({std::ssize(isometries) + 1, count, 1}, dtype);
  for (const Tensor& w : isometries) {
    const auto squares = [&](Index many) { return call->allocate({many, w.extent(0), w.extent(0)}, dtype); };
    const auto like_w = [&](Index many) {
      return call->allocate({many, w.extent(0), w.extent(1), w.extent(2)}, dtype);
    };
    levels_.push_back(
        {squares(count), squares(count), w, like_w(2 * count), like_w(2 * count - 1), squares(3 * count)});
  }
  levels_.push_back(
      {numbers_.sliced(0, {std::ssize(isometries), 1}).reshaped({count, 1, 1}), call.zeros({count, 1, 1}, dtype)});
  call.blocks().run({{{Matrices(levels_.back().duals).at(0), {Term{}}}}});

  const std::vector<Number> entries = physical_operators(pair);
  const Tensor host = Tensor::view(entries.data(), levels_[0].operators.shape());
  on_site_ = call.copy(call.resident(is_complex(dtype) ? host : linalg::real_parts(host)), dtype);
  call->copy(on_site_, levels_[0].operators);
  call->synchronize();
}

Number Tree::raise() {
  offset_ += drift_;
  blocks::Program program{{{Matrices(levels_[0].operators).at(0), {{1, Matrices(on_site_).at(0)}, {-offset_}}}}};
  const Index layers = std::ssize(levels_) - 1;
  for (Index level = 0; level < layers; ++level) add_raising(program, level);
  call_.blocks().run(program);
  read_ = call_.read(numbers_);
  const double per_site = std::ldexp(1.0, -static_cast<int>(layers));
  drift_ = per_site * read_[layers * operator_count()];
  const double imaginary =
      is_complex(numbers_.dtype()) ? call_.read(linalg::imaginary_parts(levels_.back().operators)).front() : 0;
  return {offset_ + drift_, per_site * imaginary};
}

void Tree::add_raising(blocks::Program& program, Index level) const {
  const Index k = pairs_;
  const Matrices operators(levels_[level].operators);
  const Views w(levels_[level].isometry);
  const Views images(levels_[level].images);

  blocks::Stage alone{{images.by_right(1 + 4 * k), {{1, operators.at(0), w.by_right()}}}};
  Sum whole{images.by_left(), {{1, operators.at(0), w.by_left()}, {1, images.by_left(1 + 4 * k)}}};
  for (Index i = 1; i <= k; ++i) {
    const Matrices a = operators.at(i);
    const Matrices b = operators.at(k + i);
    alone.push_back({images.by_right(i), {{1, a, w.by_right()}}});
    alone.push_back({images.by_left(k + i), {{1, b, w.by_left()}}});
    alone.push_back({images.by_right(2 * k + i), {{1, b, w.by_right()}}});
    alone.push_back({images.by_left(3 * k + i), {{1, a, w.by_left()}}});
    whole.terms.push_back({1, a, images.by_left(2 * k + i)});
    if (is_top(level)) whole.terms.push_back({1, b, images.by_left(i)});  // the bond that closes the ring
  }
  program.push_back(std::move(alone));
  program.push_back({std::move(whole)});
  program.push_back(
      {{Matrices(levels_[level + 1].operators), {{1, w.by_above().adjoint(), images.by_above(0, operator_count())}}}});
}

void Tree::lower(const std::vector<Update>& updates, const Step& step) {
  blocks::Program program;
  for (Index level = std::ssize(updates) - 1; level >= 0 && updates[level].environment.order() > 0; --level)
    add_lowering(program, level, step.least_weight);
  program.resize(std::max<std::size_t>(program.size(), 4));
  // No later step waits for these, so all layers' go side by side.
  for (Index level = 0; level < std::ssize(updates); ++level) {
    if (updates[level].environment.order() == 0) continue;
    add_norms(program, level);
    program.back().push_back(environment(level, updates[level], step));
  }
  call_.blocks().run(program);
}

void Tree::add_lowering(blocks::Program& program, Index level, double least_weight) const {
  const Index k = pairs_;
  const Matrices above(levels_[level + 1].duals);
  const Matrices duals(levels_[level].duals);
  const Views w(levels_[level].isometry);
  const Views images(levels_[level].images);
  const Views weighted(levels_[level].weighted);

  const Index through = is_top(level) ? 1 : operator_count();
  blocks::Stage& weighing = program.emplace_back();
  weighing.push_back({weighted.by_above(0, through), {{1, w.by_above(), above.part(0, through)}}});
  if (k > 0)
    weighing.push_back({weighted.by_above(1 + 2 * k, 2 * k), {{1, images.by_above(1 + 2 * k, 2 * k), above.at(0)}}});
  if (k > 0 && is_top(level)) {  // across the closing bond, the partner of Aₖ is Bₖ on the other site
    weighing.push_back({weighted.by_above(1, k), {{1, images.by_above(1 + k, k)}}});
    weighing.push_back({weighted.by_above(1 + k, k), {{1, images.by_above(1, k)}}});
  }

  const auto traces = [&](Index to, Index on_left, Index on_right) {
    return Sum{duals.at(to),
               {{1, weighted.by_left(on_left), w.by_left().adjoint()},
                {1, weighted.by_right(on_right), w.by_right().adjoint()}}};
  };
  blocks::Stage tracing{traces(0, 0, 0)};
  tracing[0].terms.push_back({std::ldexp(least_weight, static_cast<int>(std::ssize(levels_) - 1 - level))});
  for (Index i = 1; i <= k; ++i) {
    tracing.push_back(traces(i, 2 * k + i, i));
    tracing.push_back(traces(k + i, k + i, 3 * k + i));
  }
  program.push_back(std::move(tracing));
}

double Tree::drift(Index level) const { return std::ldexp(drift_, static_cast<int>(level)); }

Sum Tree::environment(Index level, const Update& update, const Step& step) const {
  const auto norm = [&](Index number) { return std::pow(read_[level * operator_count() + number], 0.125); };
  double bound = 2 * norm(0) + 1e-6;
  for (Index i = 1; i <= pairs_; ++i) bound += 3 * norm(i) * norm(pairs_ + i);
  const double shift = step.damping * bound;

  const Matrices above(levels_[level + 1].duals);
  const Views images(levels_[level].images);
  Sum sum{Views(update.environment).by_above(),
          {{shift * (1 + step.momentum) + 2 * drift(level), Views(levels_[level].isometry).by_above(), above.at(0)},
           {-shift * step.momentum, Views(update.earlier).by_above(), above.at(0)}}};
  for (Index i = 0; i < (is_top(level) ? 1 : operator_count()); ++i)
    sum.terms.push_back({-1, images.by_above(i), above.at(i)});
  return sum;
}

void Tree::add_norms(blocks::Program& program, Index level) const {
  const Index count = operator_count();
  const Matrices operators(levels_[level].operators);
  const Matrices powers(levels_[level].powers);
  program[0].push_back({powers.at(0), {{1, operators.at(0)}, {-drift(level)}}});
  if (count > 1) program[0].push_back({powers.part(1, count - 1), {{1, operators.part(1, count - 1)}}});
  for (Index power = 1; power <= 2; ++power) {
    const Matrices lower = powers.part((power - 1) * count, count);
    program[power].push_back({powers.part(power * count, count), {{1, lower.adjoint(), lower}}});
  }
  const Matrices flat = Matrices(levels_[level].powers.reshaped({3 * count, -1, 1})).part(2 * count, count);
  program[3].push_back(
      {Matrices(numbers_.reshaped({-1, 1, 1})).part(level * count, count), {{1, flat.adjoint(), flat}}});
}

}  // namespace tenfold::physics
