// What the cache, B-CSF and the shared product each gain in a sweep of gradients on a GPU: bench_sparse [entries]

#include <chrono>
#include <cstdio>
#include <functional>
#include <string>

#include "backend/cuda/kernels/sparse_entry.cuh"
#include "backend/cuda/kernels/sparse_quads.cuh"
#include "core/text.hpp"
#include "sparse/gradient_tables.hpp"

namespace {

using namespace tenfold;
using namespace tenfold::sparse;
using namespace tenfold::cuda::kernels;

constexpr int order = 3;

/// A team for each entry, in the order given. With a `core`, a table's rows stand for A, and each is multiplied by it.
__global__ void add_coordinates(const int4* records, Index count, Tables tables, Gradients gradients,
                                const float4* core, int team_size) {
  const Index entry = thread_index() / team_size;
  const int4 record = records[min(entry, count - 1)];
  const int indices[] = {record.x, record.y, record.z};
  const int member = threadIdx.x % team_size;
  float4 rows[order] = {};
  float residual = __int_as_float(record.w);
#pragma unroll
  for (int mode = 0; mode < order; ++mode) {
    const float* row = tables.row(mode, indices[mode]);
    residual -= row[Column::bias];
    if (core == nullptr) rows[mode] = quad_of(row, member);
    for (int j = 0; core != nullptr && j < team_size; ++j) {
      const float4 a = quad_of(row, j);
      const float4* b = core + 4 * j * team_size + member;
      rows[mode] = rows[mode] + a.x * b[0] + a.y * b[team_size] + a.z * b[2 * team_size] + a.w * b[3 * team_size];
    }
  }
  residual -= sum_over_lanes(dot(rows[0] * rows[1], rows[2]), 1, team_size);
  if (entry >= count) return;
#pragma unroll
  for (int mode = 0; mode < order; ++mode) {
    float* gradient =
        gradients.tables.row(mode, (blockIdx.x & (gradients.copies[mode] - 1)) * gradients.rows[mode] + indices[mode]);
    add_quad(gradient, member, residual * (rows[(mode + 1) % order] * rows[(mode + 2) % order]));
    if (member == 0) atomicAdd(gradient + Column::bias, residual);
  }
}

/// Index i of n has a density proportional to 1 / √i, and popular indices are scattered.
__global__ void draw(int* coords, float* values, Index count, int3 shape) {
  const int extents[] = {shape.x, shape.y, shape.z};
  for (Index entry = thread_index(); entry < count; entry += thread_count()) {
    for (int mode = 0; mode < order; ++mode) {
      const double share = random_uniform(mode, entry);
      coords[order * entry + mode] =
          static_cast<int>(static_cast<Index>(share * share * extents[mode]) * 1000003 % extents[mode]);
    }
    values[entry] = static_cast<float>(random_uniform(order, entry));
  }
}

void report(Session& session, const char* name, const std::function<void()>& run) {
  double best = 1e30;
  for (int trial = 0; trial < 3; ++trial) {
    session.call->synchronize();
    const auto start = std::chrono::steady_clock::now();
    run();
    session.call->synchronize();
    best = std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("  %-40s %8.2f ms\n", name, best);
}

/// The first mode is the longest, and the last the second longest, so that modes and levels agree.
void compare(int3 extents, Index count, int rank) {
  const Context context;
  Session session(context, Device::cuda());
  const SparseTensor x{session.integers({count, order}),
                       session.call->allocate({count}, DType::float32),
                       {extents.x, extents.y, extents.z}};
  draw<<<1024, 256>>>(first_of(x.coords), x.values.data<float>(), count, extents);
  const Entries entries(session, x);
  std::printf("%s\n", text("shape ", x.shape, ", rank ", rank).c_str());
  std::vector<Tensor> tables;
  for (const Index rows : entries.rows) {
    const Tensor wide = session.call.zeros({1, rows, table_width(rank)}, DType::float64);
    session.call->add_noise(wide, 0.5, rows);
    tables.push_back(session.call.copy(wide, DType::float32));
  }
  const auto time_index = [&](const char* name, const FibreIndex::Options& options) {
    const FibreIndex index(session, entries, 0, options);
    const GradientTables gradients(session, entries, index, rank);
    report(session, name,
           [&] { session.operations->add_gradients(index.sweep(tables, rank, false), gradients.places, 0, 1); });
  };
  {
    const FibreIndex index(session, entries, 0, {count});
    const GradientTables gradients(session, entries, index, rank);
    for (const bool cached : {false, true}) {
      report(session, cached ? "COO with the cache" : "COO", [&] {
        add_coordinates<<<ceil_div(count * team_for(rank), 256), 256>>>(
            first_of<int4>(entries.records), count, index.sweep(tables, rank, false).tables, gradients.places,
            cached ? nullptr : first_of<float4>(tables[0]), team_for(rank));
      });
    }
  }
  time_index("slices, each on one warp", {count, false});
  time_index("balanced slices", {descent_piece(count), false});
  time_index("B-CSF, with each fibre's shared product", {descent_piece(count), true});
}

}  // namespace

int main(int argc, char** argv) try {
  const Index count = argc > 1 ? std::stoll(argv[1]) : 99'000'000;
  for (const int rank : {16, 32}) compare({480189, 2182, 17770}, count, rank);
  compare({20000, 100, 10000}, count, 16);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
