#pragma once

// A stream of packets from global to shared memory, moved by Hopper's copy engine. One thread fills, and all read.

#include <cstddef>
#include <cstdint>

namespace tenfold::cuda::kernels {

template <typename Shared>
constexpr int aligned_shared_bytes = sizeof(Shared) + alignof(Shared);

/// A block's dynamic shared memory, of that size.
template <typename Shared>
__device__ Shared& aligned_shared() {
  extern __shared__ __align__(16) std::byte memory[];
  return *reinterpret_cast<Shared*>(memory + (0 - __cvta_generic_to_shared(memory)) % alignof(Shared));
}

/// A barrier in shared memory, whose phases are numbered from 0.
class PhaseBarrier {
 public:
  __device__ void start(unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory"); }

  /// Starts a copy and arrives. The phase also waits for the copy to land.
  __device__ void arrive_with(void* to, const void* from, unsigned bytes) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     static_cast<unsigned>(__cvta_generic_to_shared(to))),
                 "l"(from), "r"(bytes), "r"(address())
                 : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  __device__ void await(unsigned phase) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            address()),
        "r"(phase % 2)
        : "memory");
  }

 private:
  __device__ unsigned address() const { return static_cast<unsigned>(__cvta_generic_to_shared(&state_)); }

  std::uint64_t state_;
};

/// A packet in shared memory, aligned for the tensor cores.
template <typename Packet>
struct alignas(1024) Slot {
  Packet packet;
};

/// Packets are numbered from 0.
template <typename Packet, int Slots>
class PacketRing {
 public:
  /// How far ahead of the packet in use to fill. Two slots lag, so the filling thread seldom waits for a slow warp.
  static constexpr int lead = Slots - 2;

  /// By one thread, before a barrier.
  __device__ void start() {
    for (int slot = 0; slot < Slots; ++slot) {
      full_[slot].start(1);
      empty_[slot].start(blockDim.x / 32);
    }
  }

  __device__ void fill(unsigned number, const Packet* from) {
    if (number >= Slots) empty_[number % Slots].await(number / Slots - 1);
    full_[number % Slots].arrive_with(&slots_[number % Slots], from, sizeof(Packet));
  }

  __device__ const Packet& await(unsigned number) {
    full_[number % Slots].await(number / Slots);
    return slots_[number % Slots].packet;
  }

  /// By every warp, once it has read the packet.
  __device__ void release(unsigned number) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) empty_[number % Slots].arrive();
  }

 private:
  Slot<Packet> slots_[Slots];
  PhaseBarrier full_[Slots];
  PhaseBarrier empty_[Slots];
};

}  // namespace tenfold::cuda::kernels
