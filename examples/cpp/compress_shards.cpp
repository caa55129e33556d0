// Each MPI process makes one slab of 1 / (1 + x + y + z), a box at a time, and all get the train of the whole field.

#include <cmath>
#include <iostream>
#include <tenfold/mpi.hpp>
#include <tenfold/tenfold.hpp>
#include <vector>

namespace {

using tenfold::Index;
using tenfold::Range;
constexpr Index n = 200;

double field(Index i, Index j, Index k) { return 1 / (1 + static_cast<double>(i + j + k) / n); }

bool compress(tenfold::Communicator& comm) {
  const Index first = n * comm.shard() / comm.shards();
  const Index end = n * (comm.shard() + 1) / comm.shards();
  const auto read = [&](const std::vector<Range>& box, const tenfold::Tensor& to) {
    auto* next = to.data<double>();
    for (Index i = box[0].start; i < box[0].start + box[0].count; ++i) {
      for (Index j = box[1].start; j < box[1].start + box[1].count; ++j) {
        for (Index k = box[2].start; k < box[2].start + box[2].count; ++k) *next++ = field(i, j, first + k);
      }
    }
  };

  tenfold::Usage usage;
  const auto train = tenfold::tt::decompose(
      tenfold::Reader{{n, n, end - first}, tenfold::DType::float64, read}, {.tol = 1e-9},
      {.device = tenfold::devices().back(), .memory_limit = 32 << 20, .comm = &comm, .usage = &usage});
  if (comm.shard() == 0) {
    std::cout << "ranks " << train.ranks()[0] << ", " << train.ranks()[1] << "; " << usage.reads << " reads; "
              << usage.exchanged_bytes << " bytes exchanged\n";
  }
  const tenfold::Tensor entry = tenfold::tt::slice(train, {{3, 1}, {5, 1}, {190, 1}});
  return std::abs(*entry.data<double>() - field(3, 5, 190)) < 1e-6;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  bool right = false;
  try {
    tenfold::MpiCommunicator comm(MPI_COMM_WORLD);
    right = compress(comm);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  MPI_Finalize();
  return right ? 0 : 1;
}
