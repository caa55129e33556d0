#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backend/copy_plan.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"
#include "tenfold/error.hpp"

namespace tenfold::cpu {
namespace {

constexpr Index huge_page = Index{2} << 20U;

template <typename From, typename To>
void copy_tile(const From* from, To* to, const CopyPlan& plan, Index height, Index width) {
  for (Index row = 0; row < height; ++row, from += plan.across.from, to += plan.across.to) {
    if (plan.along.from == 1 && plan.along.to == 1) {
      convert(from, to, width);
    } else {
      for (Index i = 0; i < width; ++i) to[i * plan.along.to] = static_cast<To>(from[i * plan.along.from]);
    }
  }
}

template <typename From, typename To>
void copy_planes(Monitor& monitor, const From* from, To* to, const CopyPlan& plan) {
  const Index width = std::min<Index>(plan.along.extent, plan.transposes ? 64 : 1 << 16);
  const Index height = (plan.transposes ? 4096 : 1 << 16) / width;
  const Index tiles_along = ceil_div(plan.along.extent, width);
  const Index tiles = tiles_along * ceil_div(plan.across.extent, height);
  const auto work = static_cast<double>(plan.planes * plan.along.extent * plan.across.extent);
  parallel_for(monitor, plan.planes * tiles, work, [&](Index task) {
    const auto plane = plan.plane_offsets(task / tiles);
    const Index row = task % tiles / tiles_along * height;
    const Index column = task % tiles_along * width;
    copy_tile(from + plane.from + row * plan.across.from + column * plan.along.from,
              to + plane.to + row * plan.across.to + column * plan.along.to, plan,
              std::min<Index>(height, plan.across.extent - row), std::min(width, plan.along.extent - column));
  });
}

}  // namespace

Tensor CpuBackend::allocate(const Shape& shape, DType dtype) {
  const Index bytes = std::max<Index>(element_count(shape) * size_of(dtype), 1);
  const Index alignment = bytes >= huge_page ? huge_page : 64;
  void* data = std::aligned_alloc(alignment, round_up(bytes, alignment));
  if (data == nullptr) throw OutOfMemory("cpu", bytes);
  // Faulting in small pages costs more than the pass that fills them.
  if (alignment == huge_page) madvise(data, round_up(bytes, alignment), MADV_HUGEPAGE);
  return {data, dtype, shape, {}, device(), std::shared_ptr<void>(data, std::free)};
}

void CpuBackend::upload(const Tensor& host, const Tensor& to, const Arrival& arrived) {
  copy(host, to);
  if (arrived) arrived({.count = to.extent(1)});
}

void CpuBackend::copy(const Tensor& from, const Tensor& to) {
  if (from.size() == 0) return;
  const CopyPlan plan(from, to);
  with_type(from.dtype(), [&]<typename From>(From) {
    with_precision<From>(to.dtype(),
                         [&]<typename To>(To) { copy_planes(monitor(), from.data<From>(), to.data<To>(), plan); });
  });
}

void CpuBackend::zero(const Tensor& tensor) {
  const Index bytes = tensor.bytes();
  parallel_for(monitor(), ceil_div(bytes, huge_page), static_cast<double>(bytes), [&](Index page) {
    std::memset(static_cast<std::byte*>(tensor.data()) + page * huge_page, 0,
                std::min(huge_page, bytes - page * huge_page));
  });
}

}  // namespace tenfold::cpu
