#include "sparse/entries.hpp"

#include <algorithm>
#include <cmath>

#include "core/modes.hpp"

namespace tenfold::sparse {
namespace {

/// With fewer entries, the error on those held out would be mostly chance.
constexpr Index fewest_to_hold_out = 1000;

Values standardized(Session& session, const Tensor& values) {
  const Index count = values.size();
  const double largest = session.call.read(session.call->reduce(values.reshaped({1, count}), Reduction::largest))[0];
  if (!std::isfinite(largest)) {
    const std::vector<double> host = session.call.read(session.call.copy(values, DType::float64));
    const auto bad = std::ranges::find_if_not(host, [](double value) { return std::isfinite(value); });
    require(false, "fit: values must be finite, but entry ", bad - host.begin(), " is ", *bad,
            "; leave missing ones out");
  }
  Values result{values.data(), is_wide(values.dtype()), largest > 0 ? largest : 1};
  result.center = session.operations->sum(count, Moment{result, false}) / static_cast<double>(count);
  result.spread = std::sqrt(session.operations->sum(count, Moment{result, true}) / static_cast<double>(count));
  return result;
}

}  // namespace

void require_coordinates(std::string_view caller, const RawTensor& coords, Index order) {
  require(coords.order() == 2 && coords.extent(1) == order, caller, ": coords must have shape (count, ", order,
          "), got ", coords.shape());
  require(coords.element_size() == 4 || coords.element_size() == 8, caller,
          ": coords must be integers of 32 or 64 bits");
}

void require_entries(std::string_view caller, const SparseTensor& x) {
  require_coordinates(caller, x.coords, std::ssize(x.shape));
  require(x.values.shape() == Shape{x.coords.extent(0)}, caller, ": there are ", x.coords.extent(0),
          " coordinates, but values of shape ", x.values.shape());
  require(!is_complex(x.values.dtype()), caller, ": values must be real, got ", name(x.values.dtype()));
  require(x.values.device() == x.coords.device(), caller, ": coords are on ", x.coords.device().name(),
          " but values are on ", x.values.device().name());
}

void require_inside(Session& session, std::string_view caller, const RawTensor& coords, const Survey& survey) {
  if (session.operations->sum(coords.extent(0), survey) == 0) return;
  std::vector<Index> memory(coords.size());
  const RawTensor copy(memory.data(), coords.element_size(), coords.shape());
  session.call->download(coords, copy);
  const Coordinates host = Coordinates::of(copy);
  for (Index entry = 0; entry < coords.extent(0); ++entry) {
    for (int mode = 0; mode < host.order; ++mode) {
      const Index index = host(entry, mode);
      if (index >= 0 && index <= survey.last[mode]) continue;
      throw InvalidArgument(
          text(caller, ": entry ", entry, " has index ", index, " in mode ", mode,
               index < 0 ? ", and indices start at 0" : text(", whose extent is ", survey.last[mode] + 1)));
    }
  }
}

Entries::Entries(Session& session, const SparseTensor& x) {
  const RawTensor coords = session.call.resident(x.coords);
  const Tensor given = session.call.take(x.values);
  const Index count = given.size();
  Values values = standardized(session, given);
  mean = values.center * values.unit;
  deviation = values.spread * values.unit;
  if (values.spread == 0) values.spread = 1;

  Survey survey{Coordinates::of(coords)};
  for (int mode = 0; mode < survey.coords.order; ++mode) {
    session.call->zero(row_of_index.emplace_back(session.integers({x.shape[mode] + 1})));
    survey.last[mode] = x.shape[mode] - 1;
    survey.seen[mode] = first_of(row_of_index[mode]);
  }
  require_inside(session, "fit", coords, survey);

  const Index run = std::max<Index>(20, count / 250'000);
  held = count < fewest_to_hold_out ? 0 : count / run;
  records = session.integers({count, survey.coords.order + 1});
  Record record{survey.coords, values, count, held, run, session.call.next_seed(), first_of(records)};
  for (int mode = 0; mode < survey.coords.order; ++mode) {
    session.operations->prefix_sums(row_of_index[mode]);
    rows.push_back(session.read(row_of_index[mode].sliced(0, {x.shape[mode], 1}))[0]);
    record.row_of_index[mode] = first_of(row_of_index[mode]);
  }
  session.operations->for_each(count, record);
}

Shape Entries::longest_first() const {
  Shape modes = all_modes(order());
  std::ranges::stable_sort(modes, std::greater{}, [&](Index mode) { return rows[mode]; });
  return modes;
}

Coordinates Entries::coordinates(Index first) const {
  return Coordinates::of(records.sliced(0, {first, count() - first}).sliced(1, {0, order()}));
}

}  // namespace tenfold::sparse
