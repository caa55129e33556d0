#include "backend/cycle_plan.hpp"

#include <span>

#include "core/text.hpp"

namespace tenfold {

CyclePlan::CyclePlan(const CopyPlan& copy, const RawTensor& scratch)
    : data(static_cast<std::byte*>(copy.to)), visited(static_cast<std::uint32_t*>(scratch.data())), word(copy.word) {
  const bool first_stays = copy.modes[0].from == 1;  // or else a vector has become one word
  if (first_stays) length = copy.modes[0].extent;
  bytes = length * word;
  count = copy.count / length;
  require(count <= most_vectors, "permute_inplace: this shape cannot be permuted in place; use permute");
  Index divisor = 1;
  Index carried = 0;
  for (const CopyMode& mode : std::span(copy.modes, copy.order).subspan(first_stays ? 1 : 0)) {
    terms[order++] = {(std::uint64_t{1} << 63U) / divisor + 1,
                      static_cast<std::uint32_t>(mode.from / length - carried)};
    divisor *= mode.extent;
    carried = mode.extent * mode.from / length;
  }
  saved = static_cast<std::byte*>(scratch.data()) + least_scratch(count);
  while ((count >> spacing) * bytes > scratch.bytes() - least_scratch(count)) ++spacing;
  marks = count >> spacing;
}

}  // namespace tenfold
