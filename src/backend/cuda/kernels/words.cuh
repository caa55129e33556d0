#pragma once

#include <bit>
#include <cstdint>
#include <tuple>

#include "backend/copy_plan.hpp"

namespace tenfold::cuda::kernels {

/// Calls `body` with a value of a type that has this many bytes, and moves in one instruction.
template <typename Body>
void with_words(int bytes, const Body& body) {
  using Words = std::tuple<std::uint8_t, std::uint16_t, std::uint32_t, uint2, uint4>;
  with_word(bytes, [&]<int Bytes>(std::integral_constant<int, Bytes>) {
    body(std::tuple_element_t<std::countr_zero(unsigned{Bytes}), Words>{});
  });
}

}  // namespace tenfold::cuda::kernels
