// A contraction by tiles. BLAS reads and writes a tile where it lies if its strides allow, and otherwise through a
// buffer that stays in cache.

#include <algorithm>
#include <climits>
#include <optional>
#include <vector>

#include "backend/contraction_plan.hpp"
#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {
namespace {

using Plan = ContractionPlan;

/// Consecutive indices of one group.
struct Span {
  const Plan::Group* group;
  Index first;
  Index count;
};

/// Cuts a group into spans of at most `most`, which keep inside its fastest mode if that is long enough for BLAS.
/// It must be longer where each entry is used so often that gathering costs little.
class Spans {
 public:
  Spans(const Plan& plan, const Plan::Group& group, Index most)
      : group_(&group),
        period_(plan.fastest(group).extent >= (plan.columns.size >= 192 ? 256 : 48) ? Index{plan.fastest(group).extent}
                                                                                    : group.size),
        length_(std::min(period_, round_up(ceil_div(period_, ceil_div(period_, most)), 16))),
        per_period_(ceil_div(period_, length_)) {}

  Index size() const { return group_->size / period_ * per_period_; }

  Span operator[](Index index) const {
    const Index start = index % per_period_ * length_;
    return {group_, index / per_period_ * period_ + start, std::min(length_, period_ - start)};
  }

 private:
  const Plan::Group* group_;
  Index period_, length_, per_period_;
};

/// Calls `body(offsets, count)` for each part of the span that runs along the group's fastest mode.
template <typename Body>
void for_runs(const Plan& plan, const Span& span, const Body& body) {
  const Index extent = plan.fastest(*span.group).extent;
  for (Index index = span.first, count = 0; index < span.first + span.count; index += count) {
    count = std::min(extent - index % extent, span.first + span.count - index);
    body(plan.offsets(*span.group, index), count);
  }
}

/// One tensor's entries at two spans.
template <typename T>
class Tile {
 public:
  Tile(const Plan& plan, Plan::Member tensor, T* origin, const Span& down, const Span& across, std::vector<T>& buffer)
      : plan_(plan), tensor_(tensor), origin_(origin), outer_(down), inner_(across) {
    const bool by_columns = plan.cache_lines(*down.group, tensor) < plan.cache_lines(*across.group, tensor);
    if (by_columns) std::swap(outer_, inner_);
    const Index pitch = outer_.count == 1 ? inner_.count : stride(outer_);
    in_place_ = is_run(outer_) && is_run(inner_) && (stride(inner_) == 1 || inner_.count == 1) &&
                pitch >= inner_.count && pitch <= INT_MAX;
    const Index first =
        plan.offsets(*down.group, down.first).*tensor + plan.offsets(*across.group, across.first).*tensor;
    matrix_ = in_place_ ? Matrices(origin + first, outer_.count, inner_.count, pitch)
                        : buffer_like(buffer, outer_.count, inner_.count);
    if (by_columns) matrix_ = matrix_.transposed();
  }

  const Matrices& matrix() const { return matrix_; }

  const Matrices& gather() const {
    transfer([](const T& entry, T& buffered) { buffered = entry; });
    return matrix_;
  }

  void scatter() const {
    transfer([](T& entry, const T& buffered) { entry = buffered; });
  }

 private:
  Index stride(const Span& span) const { return plan_.fastest(*span.group).strides.*tensor_; }

  bool is_run(const Span& span) const {
    const Index extent = plan_.fastest(*span.group).extent;
    return span.first % extent + span.count <= extent || plan_.is_strided(*span.group, tensor_);
  }

  template <typename Move>
  void transfer(const Move& move) const {
    if (in_place_) return;
    std::vector<std::pair<Index, Index>> runs;
    for_runs(plan_, inner_, [&](const Plan::Offsets& start, Index count) { runs.emplace_back(start.*tensor_, count); });
    const Index step = stride(inner_);
    T* buffered = reinterpret_cast<T*>(matrix_.data);
    for_runs(plan_, outer_, [&](const Plan::Offsets& start, Index lines) {
      for (T* line = origin_ + start.*tensor_; lines-- > 0; line += stride(outer_)) {
        for (const auto& [offset, count] : runs) {
          for (Index i = 0; i < count; ++i) move(line[offset + i * step], buffered[i]);
          buffered += count;
        }
      }
    });
  }

  const Plan& plan_;
  Plan::Member tensor_;
  T* origin_;
  Span outer_, inner_;
  bool in_place_;
  Matrices matrix_;
};

template <typename T>
T* at(const void* data, Index offset) {
  return static_cast<T*>(const_cast<void*>(data)) + offset;
}

/// Runs task(index, part, parts, out) for `count` tasks. If they are too few for the threads, each sum of `steps` steps
/// is cut into parts, which are then added in a fixed order.
template <typename T, typename Task>
void sum_in_parts(Backend& backend, const Plan& plan, Index count, Index steps, const Task& task) {
  const Index size = plan.batch.size * plan.rows.size * plan.columns.size;
  const Index parts = std::min(steps, count >= 4 * thread_count() ? 1 : ceil_div(thread_count(), count));
  const Tensor others = backend.allocate({parts - 1, size}, plan.dtype);
  const double work =
      product_cost<T> * static_cast<double>(size) * static_cast<double>(plan.terms.size) / (plan.entrywise ? 1 : 4);
  parallel_for(backend.monitor(), count * parts, work, [&](Index index) {
    const Index part = index / count;
    const Index first = steps * part / parts;
    task(index % count, Range{first, steps * (part + 1) / parts - first},
         part == 0 ? at<T>(plan.out, 0) : at<T>(others.data(), (part - 1) * size));
  });
  for (Index part = 0; part < parts - 1; ++part) {
    for (Index i = 0; i < size; ++i) *at<T>(plan.out, i) += *at<T>(others.data(), part * size + i);
  }
}

template <typename T>
void contract_tiles(Backend& backend, const Plan& plan) {
  const bool few = plan.batch.size * plan.rows.size < 1024 * thread_count() && plan.terms.size <= 1024;
  const Spans rows(plan, plan.rows, few ? ceil_div(plan.rows.size, thread_count()) : 512);
  const Spans columns(plan, plan.columns, 1024);
  const Spans terms(plan, plan.terms, 512);
  const Index tiles = rows.size() * columns.size();
  sum_in_parts<T>(backend, plan, plan.batch.size * tiles, terms.size(), [&](Index task, Range steps, T* out) {
    thread_local std::vector<T> buffers[3];
    const Plan::Offsets entry = plan.offsets(plan.batch, task / tiles);
    const Span down = rows[task % tiles / columns.size()];
    const Span across = columns[task % columns.size()];
    const Tile<T> result(plan, &Plan::Offsets::out, out + entry.out, down, across, buffers[0]);
    for (Index step = steps.start; step < steps.start + steps.count; ++step) {
      const Tile<T> left(plan, &Plan::Offsets::a, at<T>(plan.a, entry.a), down, terms[step], buffers[1]);
      const Tile<T> right(plan, &Plan::Offsets::b, at<T>(plan.b, entry.b), terms[step], across, buffers[2]);
      gemm<T>(left.gather(), right.gather(), 1, step == steps.start ? 0 : 1, result.matrix());
    }
    result.scatter();
  });
}

/// sums[i · sum_step] += a[i · a_step] · b[i · b_step]
template <typename T>
TENFOLD_VECTORISED void add_products(const T* a, Index a_step, const T* b, Index b_step, Wide<T>* sums, bool one_sum,
                                     Index count) {
  const auto add = [&](const auto& term) {
    constexpr Index lanes = 16;
    Wide<T> partial[lanes] = {};
    Index i = 0;
    for (; one_sum && i + lanes <= count; i += lanes) {
#pragma omp simd
      for (Index lane = 0; lane < lanes; ++lane) partial[lane] = term(i + lane, partial[lane]);
    }
    for (Index lane = 0; i > 0 && lane < lanes; ++lane) *sums += partial[lane];
    for (; one_sum && i < count; ++i) *sums = term(i, *sums);
    for (; i < count; ++i) sums[i] = term(i, sums[i]);
  };
  using W = Wide<T>;
  if (a_step == 1 && b_step == 1) return add([=](Index i, W sum) { return multiply_add(W{a[i]}, W{b[i]}, sum); });
  if (a_step == 1 && b_step == 0) return add([=](Index i, W sum) { return multiply_add(W{a[i]}, W{*b}, sum); });
  add([=](Index i, W sum) { return multiply_add(W{a[i * a_step]}, W{b[i * b_step]}, sum); });
}

template <typename T>
void contract_entries(Backend& backend, const Plan& plan) {
  const bool along_terms = plan.runs_along_terms();
  const Spans entries(plan, plan.batch, along_terms ? 16 + 16384 / plan.terms.size : 2048);
  const Spans terms(plan, plan.terms, along_terms ? 16384 : 64);
  const Plan::Offsets down = plan.fastest(plan.batch).strides;
  const Plan::Offsets along = plan.fastest(plan.terms).strides;
  const Plan::Offsets inner = along_terms ? along : down;
  const Plan::Offsets outer = along_terms ? down : along;
  sum_in_parts<T>(backend, plan, entries.size(), terms.size(), [&](Index task, Range steps, T* out) {
    thread_local std::vector<Wide<T>> sums;
    for_runs(plan, entries[task], [&](const Plan::Offsets& entry, Index count) {
      sums.assign(count, 0);
      for (Index step = steps.start; step < steps.start + steps.count; ++step) {
        for_runs(plan, terms[step], [&](const Plan::Offsets& term, Index depth) {
          for (Index i = 0; i < (along_terms ? count : depth); ++i) {
            add_products(at<T>(plan.a, entry.a + term.a + i * outer.a), inner.a,
                         at<T>(plan.b, entry.b + term.b + i * outer.b), inner.b, &sums[along_terms ? i : 0],
                         along_terms, along_terms ? depth : count);
          }
        });
      }
      for (Index i = 0; i < count; ++i) out[entry.out + i * down.out] = static_cast<T>(sums[i]);
    });
  });
}

/// The products over the result's two fastest modes, whose entries follow each other.
template <typename T>
TENFOLD_VECTORISED void multiply_plane(const T* a, const T* b, T* out, Plan::Offsets down, Index rows,
                                       Plan::Offsets along, Index count) {
  const auto fill = [&](Index a_step, Index b_step) {
    for (Index row = 0; row < rows; ++row, a += down.a, b += down.b, out += down.out) {
#pragma omp simd
      for (Index i = 0; i < count; ++i) out[i] = times(a[i * a_step], b[i * b_step]);
    }
  };
  if (along.a == 1 && along.b == 1) return fill(1, 1);
  if (along.a == 1 && along.b == 0) return fill(1, 0);
  if (along.a == 0 && along.b == 1) return fill(0, 1);
  fill(along.a, along.b);
}

/// Where nothing is summed, the result is written in the order of its memory.
template <typename T>
void multiply_entries(Backend& backend, const Plan& plan) {
  std::vector<Plan::Mode> modes;
  for (const Plan::Group& group : {plan.batch, plan.rows, plan.columns})
    modes.insert(modes.end(), plan.modes + group.first, plan.modes + group.first + group.count);
  std::ranges::sort(modes, {}, [](const Plan::Mode& mode) { return mode.strides.out; });
  modes.resize(std::max<std::size_t>(modes.size(), 2));
  const Index width = modes[0].extent;
  for_ranges(backend.monitor(), plan.batch.size * plan.rows.size * plan.columns.size, 1, [&](Index begin, Index end) {
    while (begin < end) {
      Plan::Offsets start;
      for (Index rest = begin; const Plan::Mode& mode : modes) {
        const Index digit = mode.extent.split(rest);
        start = {start.a + digit * mode.strides.a, start.b + digit * mode.strides.b};
      }
      const Index count = std::min(end - begin, width - begin % width);
      const Index rows =
          count < width ? 1 : std::min((end - begin) / width, modes[1].extent - begin / width % modes[1].extent);
      multiply_plane(at<T>(plan.a, start.a), at<T>(plan.b, start.b), at<T>(plan.out, begin), modes[1].strides, rows,
                     modes[0].strides, count);
      begin += rows * count;
    }
  });
}

}  // namespace

void CpuBackend::contract(const ContractionPlan& plan, Precision /*precision*/) {
  with_type(plan.dtype, [&]<typename T>(T) {
    if (plan.terms.size == 1) return multiply_entries<T>(*this, plan);
    plan.entrywise ? contract_entries<T>(*this, plan) : contract_tiles<T>(*this, plan);
  });
}

}  // namespace tenfold::cpu
