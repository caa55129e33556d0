#pragma once

// Shards over MPI. Link `tenfold::mpi`, from `find_package(tenfold COMPONENTS mpi)`.

#include <mpi.h>

#include <numeric>
#include <string>
#include <vector>

#include "tenfold/communicator.hpp"
#include "tenfold/error.hpp"

namespace tenfold {

/// The `MPI_Comm` must outlive it. Only collectives are used, so the program's own messages are not disturbed.
class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm comm) : comm_(comm) {
    check(MPI_Comm_rank(comm, &shard_));
    check(MPI_Comm_size(comm, &shards_));
  }

  int shard() const override { return shard_; }
  int shards() const override { return shards_; }

  void broadcast(std::span<std::byte> bytes, int from) override {
    check(MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, from, comm_));
  }

  void sum(const Tensor& values) override {
    check(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()),
                        is_wide(values.dtype()) ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, comm_));
  }

  void exchange(std::span<const std::byte> sent, const Shape& sent_sizes, std::span<std::byte> received,
                const Shape& received_sizes) override {
    const Pieces out(sent_sizes);
    const Pieces in(received_sizes);
    check(MPI_Alltoallv(sent.data(), out.sizes.data(), out.offsets.data(), MPI_BYTE, received.data(), in.sizes.data(),
                        in.offsets.data(), MPI_BYTE, comm_));
  }

 private:
  struct Pieces {
    explicit Pieces(const Shape& bytes) : sizes(bytes.begin(), bytes.end()), offsets(bytes.size()) {
      std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
    }

    std::vector<int> sizes;
    std::vector<int> offsets;
  };

  static void check(int status) {
    if (status == MPI_SUCCESS) return;
    char message[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(status, message, &length);
    throw Error("MPI failed: " + std::string(message, length));
  }

  MPI_Comm comm_;
  int shard_ = 0;
  int shards_ = 1;
};

}  // namespace tenfold
