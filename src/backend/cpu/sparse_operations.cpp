#include "backend/cpu/sparse_operations.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {

std::unique_ptr<sparse::Operations> CpuBackend::sparse_operations() {
  return std::make_unique<SparseOperations>(*this);
}

void SparseOperations::for_each(Index count, const sparse::Map& map) {
  const auto run = [&](const auto& step) {
    for_ranges(backend_.monitor(), count, 8, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) step(i);
    });
  };
  std::visit(run, map);
}

double SparseOperations::sum(Index count, const sparse::Terms& terms) {
  constexpr Index chunk = 4096;
  std::vector<double> partial(ceil_div(count, chunk));
  const auto run = [&](const auto& term) {
    parallel_for(backend_.monitor(), std::ssize(partial), 8 * static_cast<double>(count), [&](Index task) {
      double total = 0;
      for (Index i = task * chunk; i < std::min(count, (task + 1) * chunk); ++i) total += term(i);
      partial[task] = total;
    });
  };
  std::visit(run, terms);
  return accurate_sum(partial.data(), std::ssize(partial));
}

void SparseOperations::prefix_sums(const RawTensor& numbers) {
  auto* first = static_cast<int*>(numbers.data());
  std::exclusive_scan(first, first + numbers.size(), first, 0);
}

/// By digits, lowest first. Each thread counts the digits of its own part, and then scatters it.
void SparseOperations::sort(RawTensor& keys, RawTensor& numbers, int bits) {
  const Index count = keys.size();
  const Index parts = std::clamp<Index>(count >> 16U, 1, thread_count());
  const auto digit_bits = static_cast<int>(ceil_div(bits, ceil_div(bits, 11)));
  const std::uint32_t digits = 1U << digit_bits;
  RawTensor spare_keys = backend_.allocate_raw({count}, 4);
  RawTensor spare_numbers = backend_.allocate_raw({count}, 4);
  const auto words = [](const RawTensor& tensor) { return static_cast<std::uint32_t*>(tensor.data()); };
  for (int shift = 0; shift < bits; shift += digit_bits) {
    std::vector<std::uint32_t> places(parts * digits);
    const auto over_parts = [&, from = words(keys)](const auto& visit) {
      parallel_for(backend_.monitor(), parts, 8 * static_cast<double>(count), [&](Index part) {
        std::uint32_t* own = &places[part * digits];
        for (Index i = count * part / parts, end = count * (part + 1) / parts; i < end; ++i) {
          visit(i, from[i], own[(from[i] >> shift) & (digits - 1)]);
        }
      });
    };
    over_parts([](Index, std::uint32_t, std::uint32_t& place) { ++place; });
    for (std::uint32_t digit = 0, next = 0; digit < digits; ++digit) {
      for (Index part = 0; part < parts; ++part) next += std::exchange(places[part * digits + digit], next);
    }
    over_parts([from = words(numbers), to_keys = words(spare_keys), to = words(spare_numbers)](
                   Index i, std::uint32_t key, std::uint32_t& place) {
      const std::uint32_t target = place++;
      to_keys[target] = key;
      to[target] = from[i];
    });
    std::swap(keys, spare_keys);
    std::swap(numbers, spare_numbers);
  }
}

}  // namespace tenfold::cpu
