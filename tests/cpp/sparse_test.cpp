#include <map>
#include <set>

#include "fixture.hpp"
#include "sparse/gradient_tables.hpp"
#include "tenfold/tenfold.hpp"

namespace tenfold::testing {
namespace {

using namespace sparse;

/// Skewed entries in which every index occurs, with random tables, on the host and on the device.
struct Problem {
  Problem(Device device, const Shape& shape, int rank)
      : order(std::ssize(shape)), rank(rank), context{.device = device}, session(context, Device::cpu()) {
    for (Index entry = 0; entry < count; ++entry) {
      for (const Index extent : shape) {
        const double share = random_uniform(1, coords.size());
        coords.push_back(entry < extent ? entry : static_cast<Index>(share * share * static_cast<double>(extent)));
      }
      values.push_back(random_uniform(2, entry));
    }
    entries = std::make_unique<Entries>(session, SparseTensor{RawTensor(coords.data(), 8, {count, order}),
                                                              Tensor::view(values.data(), {count}), shape});
    for (const Index extent : shape) {
      std::vector<double>& table = host.emplace_back(extent * table_width(rank));
      for (Index i = 0; i < std::ssize(table); ++i) {
        const Index column = i % table_width(rank);
        table[i] = column == Column::one           ? 1
                   : column < Column::cache + rank ? static_cast<float>(1.2 * random_uniform(host.size(), i))
                                                   : 0;
      }
      tables.push_back(session.call.copy(session.call.write(table), DType::float32).reshaped({1, extent, -1}));
    }
  }

  const double* unknowns(Index mode, Index row) const { return &host[mode][row * table_width(rank) + Column::bias]; }

  /// Σ z e for each row of a mode, by the definition, over the entries that are not held out.
  std::vector<double> gradients(Index mode) {
    std::vector<double> sums(host[mode].size());
    const std::vector<int> records = session.read(entries->records);
    squares = 0;
    for (const int* record = records.data(); record < &records[(count - entries->held) * (order + 1)];
         record += order + 1) {
      std::vector<double> z(rank + 1, 1);
      double residual = std::bit_cast<float>(record[order]);
      for (Index other = 0; other < order; ++other) {
        if (other == mode) continue;
        residual -= unknowns(other, record[other])[0];
        for (int r = 1; r <= rank; ++r) z[r] *= unknowns(other, record[other])[r];
      }
      for (int k = 0; k <= rank; ++k) residual -= z[k] * unknowns(mode, record[mode])[k];
      for (int k = 0; k <= rank; ++k) sums[record[mode] * table_width(rank) + Column::bias + k] += z[k] * residual;
      squares += residual * residual;
    }
    return sums;
  }

  std::vector<double> read(const Tensor& tensor) {
    return session.call.read(session.call.copy(tensor, DType::float64));
  }

  static constexpr Index count = 3000;
  Index order;
  int rank;
  Context context;
  Session session;
  Shape coords;
  std::vector<double> values;
  std::unique_ptr<Entries> entries;
  std::vector<std::vector<double>> host;
  std::vector<Tensor> tables;
  double squares = 0;
};

/// The dtype picks the shape. The last needs several rounds of sorting.
Shape shape_for(DType dtype) {
  const std::vector<Shape> shapes{{90, 7}, {60, 5, 30}, {4, 50, 1, 3, 9}, {30, 17, 2, 40, 19, 33, 3, 20, 18, 25}};
  return shapes[static_cast<int>(dtype)];
}

TENFOLD_TEST_SUITE(Sparse);

TEST_P(Sparse, TheIndexHoldsEachEntryOnceInTheFewestFibres) {
  Problem problem(device(), shape_for(dtype()), 1);
  const FibreIndex index(problem.session, *problem.entries, 1, {100});
  const Sweep sweep = index.sweep(problem.tables, 1, true);
  std::set<Shape> fibres;
  std::map<Index, Index> slices;
  for (Index entry = 0; entry < Problem::count; ++entry) {
    Shape fibre(&problem.coords[entry * problem.order], &problem.coords[entry * problem.order] + problem.order);
    fibre[index.modes().back()] = 0;
    ++slices[fibre[1]];
    fibres.insert(fibre);
  }
  EXPECT_LE(sweep.fibres.fibre_count, std::ssize(fibres));
  Index pieces = 0;
  for (const auto& [row, length] : slices) {
    EXPECT_EQ(index.slice_starts()[row + 1] - index.slice_starts()[row], length);
    pieces += ceil_div(length, 100);
  }
  EXPECT_EQ(sweep.piece_count, pieces);
  EXPECT_EQ(problem.entries->held, Problem::count / 20);
}

TEST_P(Sparse, GradientsAreThoseOfTheDefinition) {
  for (const int rank : {1, 13, 128}) {
    Problem problem(device(), shape_for(dtype()), rank);
    const FibreIndex index(problem.session, *problem.entries, 0, {70});
    const GradientTables gradients(problem.session, *problem.entries, index, rank);
    for (int batch = 0; batch < 3; ++batch) {
      problem.session.operations->add_gradients(index.sweep(problem.tables, rank, true), gradients.places, batch, 3);
    }
    for (Index level = 0; level < problem.order; ++level) {
      std::vector<double> missing = problem.gradients(index.modes()[level]);
      const double largest = std::sqrt(Problem::count * problem.squares);  // about the sum of the terms' sizes
      const std::vector<double> copies = problem.read(gradients.of_level[level]);
      for (std::size_t i = 0; i < copies.size(); ++i) missing[i % missing.size()] -= copies[i];
      for (const double rest : missing)
        ASSERT_LT(std::abs(rest), 1e-6 * largest) << "rank " << rank << ", level " << level;
    }
    EXPECT_NEAR(index.squared_residuals(problem.session) / problem.squares, 1, 1e-5);
  }
}

TEST_P(Sparse, SolvedRowsAreStationary) {
  for (const int rank : {3, 16, 21, 64}) {
    Problem problem(device(), shape_for(dtype()), rank);
    const FibreIndex index(problem.session, *problem.entries, 0, {70});
    // The penalty is ‖x - 0.5‖² for each row.
    const Index size = rank + 1;
    std::vector<double> prior(size * (size + 2));
    for (Index k = 0; k < size; ++k) {
      prior[size + k] = -0.5;
      prior[(2 + k) * size + k] = 1;
    }
    const Tensor per_row = problem.session.call.write(prior);
    const Tensor per_entry = problem.session.call.zeros({size, size}, DType::float64);
    const auto steepest = [&] {
      problem.host[0] = problem.read(problem.tables[0]);
      const std::vector<double> sums = problem.gradients(0);
      double largest = 0;
      for (Index i = 0; i < std::ssize(sums); ++i) {
        const Index k = i % table_width(rank) - Column::bias;
        if (k >= 0 && k < size) largest = std::max(largest, std::abs(sums[i] - (problem.host[0][i] - 0.5)));
      }
      return largest;
    };
    const double before = steepest();
    problem.session.operations->solve_rows(index.sweep(problem.tables, rank, true),
                                           {per_entry.data<double>(), per_row.data<double>()});
    EXPECT_NEAR(index.squared_residuals(problem.session) / problem.squares, 1, 1e-5);
    EXPECT_LT(steepest(), 2e-3 * before) << "rank " << rank;
  }
}

TEST_P(Sparse, ParsesFitsAndPredicts) {
  std::string lines;
  for (int i = 0; i < 600; ++i) {
    lines +=
        std::to_string(1 + i / 20) + ' ' + std::to_string(1 + i % 20) + ' ' + std::to_string(i / 20 * (i % 20)) + '\n';
  }
  const SparseTensor x = parse_tns(lines).tensor;
  EXPECT_EQ(format_tns(x), lines);
  const Context context{.device = device()};
  const Fit result =
      fit(x, {.rank = 4, .method = is_complex(dtype()) ? Method::sgd : Method::als, .epochs = 40}, context);
  EXPECT_EQ(result.model.shape(), (Shape{30, 20}));
  EXPECT_NEAR(predict(result.model, x.coords, context).data<double>()[599], 29 * 19, 3);
  EXPECT_THROW(fit({x.coords, x.values, {29, 20}}, {}, context), InvalidArgument);
}

}  // namespace
}  // namespace tenfold::testing
