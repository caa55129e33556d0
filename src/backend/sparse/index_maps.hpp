#pragma once

// The steps that turn a caller's entries into an index. Each is called once for each of a range of numbers.

#include <atomic>
#include <cstring>

#include "backend/sparse/layout.hpp"
#include "core/random.hpp"

namespace tenfold::sparse {

/// Signed integers of 32 or 64 bits, (count, order).
struct Coordinates {
  static Coordinates of(const RawTensor& coords) {
    return {coords.data(), coords.stride(0), coords.stride(1), static_cast<int>(coords.extent(1)),
            coords.element_size() == 8};
  }

  TENFOLD_HOST_DEVICE Index operator()(Index entry, int mode) const {
    const Index place = entry * entry_stride + mode * mode_stride;
    return wide ? static_cast<const Index*>(data)[place] : static_cast<const std::int32_t*>(data)[place];
  }

  const void* data;
  Index entry_stride;
  Index mode_stride;
  int order;
  bool wide;
};

/// Contiguous values of either precision, read as (value / unit - center) / spread.
struct Values {
  TENFOLD_HOST_DEVICE double operator()(Index entry) const {
    const double value = wide ? static_cast<const double*>(data)[entry] : static_cast<const float*>(data)[entry];
    return (value / unit - center) / spread;
  }

  const void* data;
  bool wide;
  double unit = 1;
  double center = 0;
  double spread = 1;
};

struct Moment {
  TENFOLD_HOST_DEVICE double operator()(Index entry) const {
    const double value = values(entry);
    return second ? value * value : value;
  }

  Values values;
  bool second;
};

/// Counts the entries that lie outside the shape, and flags the indices of the others if there are flags.
struct Survey {
  TENFOLD_HOST_DEVICE double operator()(Index entry) const {
    for (int mode = 0; mode < coords.order; ++mode) {
      const Index index = coords(entry, mode);
      if (index < 0 || index > last[mode]) return 1;
      if (seen[mode] != nullptr) raise(seen[mode][index]);
    }
    return 0;
  }

  /// Threads may race, but all write 1.
  TENFOLD_HOST_DEVICE static void raise(int& flag) {
#ifdef __CUDA_ARCH__
    if (flag == 0) flag = 1;
#else
    if (std::atomic_ref(flag).load(std::memory_order_relaxed) == 0)
      std::atomic_ref(flag).store(1, std::memory_order_relaxed);
#endif
  }

  Coordinates coords;
  Index last[max_order] = {};
  int* seen[max_order] = {};
};

/// Writes a record of rows and a float for each entry. One random entry of each of the first `held` runs of `run`
/// entries goes to the end, to be held out.
struct Record {
  TENFOLD_HOST_DEVICE void operator()(Index entry) const {
    Index number = entry;
    const Index within = run.split(number);
    const auto chosen = static_cast<Index>(high_product(random_bits(seed, number), run));
    const Index place = number >= held     ? entry - held
                        : within == chosen ? count - held + number
                                           : entry - number - (within > chosen ? 1 : 0);
    int* record = records + place * (coords.order + 1);
    for (int mode = 0; mode < coords.order; ++mode) record[mode] = row_of_index[mode][coords(entry, mode)];
    const auto value = static_cast<float>(values(entry));
    std::memcpy(record + coords.order, &value, sizeof value);
  }

  Coordinates coords;
  Values values;
  Index count;
  Index held;
  Divisor run;
  std::uint64_t seed;
  int* records;
  const int* row_of_index[max_order] = {};
};

/// Packs some rows of each record into a key, first mode highest. On the first round, it also numbers the records.
struct PackKey {
  TENFOLD_HOST_DEVICE void operator()(Index entry) const {
    if (first_round) numbers[entry] = static_cast<std::uint32_t>(entry);
    std::uint32_t key = 0;
    for (int part = 0; part < parts; ++part) key = (key << bits[part]) | records(numbers[entry], modes[part]);
    keys[entry] = key;
  }

  Coordinates records;
  std::uint32_t* numbers;
  std::uint32_t* keys;
  bool first_round;
  int parts = 0;
  int modes[max_order] = {};
  int bits[max_order] = {};
};

/// Finds where a row's slice starts among keys that are sorted, and hold the row above `shift` bits.
struct FindSlice {
  TENFOLD_HOST_DEVICE void operator()(Index row) const {
    Index low = 0;
    for (Index high = count; low < high;) {
      const Index middle = (low + high) / 2;
      (keys[middle] >> shift) < row ? low = middle + 1 : high = middle;
    }
    starts[row] = static_cast<int>(low);
  }

  const std::uint32_t* keys;
  Index count;
  int shift;
  int* starts;
};

/// Lays the records out in sorted order, each as a fibre of its own.
struct Arrange {
  TENFOLD_HOST_DEVICE void operator()(Index entry) const {
    const int* record = records + Index{numbers[entry]} * (loose.order + 1);
    for (int level = 1; level + 1 < loose.order; ++level) loose.middle(level, entry) = record[modes[level]];
    loose.leaves[entry] = record[modes[loose.order - 1]] | (numbers[entry] >= first_held ? Fibres::held_out : 0);
    std::memcpy(loose.values + entry, record + loose.order, sizeof(float));
  }

  const int* records;
  const std::uint32_t* numbers;
  Index first_held;
  Fibres loose;
  int modes[max_order] = {};
};

/// Flags, among 32 arranged entries, those that differ from the one before, and counts them.
struct FindFibres {
  TENFOLD_HOST_DEVICE void operator()(Index word) const {
    std::uint32_t flags = 0;
    int found = 0;
    for (Index entry = 32 * word; entry < 32 * word + 32 && entry < loose.fibre_count; ++entry) {
      bool starts = entry == 0 || !joins;
      for (int level = 1; !starts && level + 1 < loose.order; ++level) {
        starts = loose.middle(level, entry) != loose.middle(level, entry - 1);
      }
      flags |= (starts ? 1U : 0U) << (entry & 31);
      found += starts ? 1 : 0;
    }
    loose.starts[word] = flags;
    loose.fibres_before[word] = found;
  }

  Fibres loose;
  bool joins;
};

struct CompressFibres {
  TENFOLD_HOST_DEVICE void operator()(Index entry) const {
    if (!fibres.starts_fibre(entry)) return;
    const int fibre = fibres.fibre_of(entry);
    for (int level = 1; level + 1 < loose.order; ++level) fibres.middle(level, fibre) = loose.middle(level, entry);
  }

  Fibres loose;
  Fibres fibres;
};

}  // namespace tenfold::sparse
