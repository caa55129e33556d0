#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>
#include <utility>

#include "backend/call.hpp"
#include "backend/cpu/threads.hpp"
#include "core/text.hpp"
#include "sparse/tns_lines.hpp"
#include "tenfold/tns.hpp"

namespace tenfold::sparse {
namespace {

struct Header {
  Shape shape;
  std::optional<Index> count;
};

/// Takes the line, and reads up to `most` of its fields.
Shape indices_of_line(Lines& lines, Index most = INT64_MAX) {
  Shape numbers;
  for (const std::string_view field : lines.fields()) {
    if (std::ssize(numbers) < most) numbers.push_back(lines.index_of(field));
  }
  return numbers;
}

/// Tensor Toolbox's four lines, or the comment that Python's `write` starts with.
Header read_header(Lines& lines) {
  if (constexpr std::string_view note = "# tenfold shape:"; lines.rest().starts_with(note)) {
    lines = {lines.rest().substr(note.size()), 1};
    return {indices_of_line(lines), std::nullopt};
  }
  if (!lines.find_field()) return {};
  Lines ahead = lines;
  const std::vector<std::string_view> first = ahead.fields();
  for (const std::string_view other : {"tensor", "ktensor", "ttensor", "matrix"}) {
    if (first[0] == other) lines.fail(text("this is Tensor Toolbox's '", other, "' format; only 'sptensor' is sparse"));
  }
  if (first.size() > 1 || first[0] != "sptensor") return {};
  lines = ahead;
  const auto next = [&](Index length, std::string_view what) {
    Shape numbers = lines.find_field() ? indices_of_line(lines) : Shape{};
    if (numbers.empty() || std::ssize(numbers) != length) lines.fail(text("the sptensor header needs ", what, " here"));
    return numbers;
  };
  Shape shape = next(next(1, "the order")[0], "an extent for each mode");
  return {std::move(shape), next(1, "the number of entries")[0]};
}

/// Some whole lines, and what was found in them.
struct Chunk {
  std::string_view contents;
  Index first_line = 0;
  Index first_entry = 0;
  Index count = 0;
  Shape least{};
  Shape greatest{};
  std::exception_ptr failure{};
};

class Parser {
 public:
  Parser(Call& call, Lines lines, Index order, bool has_values) : call_(call), order_(order), has_values_(has_values) {
    constexpr std::size_t chunk_bytes = 1U << 20U;
    for (std::string_view rest = lines.rest(); !rest.empty(); rest.remove_prefix(chunks_.back().contents.size())) {
      chunks_.push_back({rest.substr(0, std::min(rest.find('\n', chunk_bytes), rest.size() - 1) + 1)});
    }
    in_parallel([](Chunk& chunk) { chunk.count = std::ranges::count(chunk.contents, '\n'); });
    Index line = lines.number();
    Index room = 0;
    for (Chunk& chunk : chunks_) {
      chunk.first_line = std::exchange(line, line + chunk.count);
      chunk.first_entry = room;
      // A chunk has room for each line that could be an entry, and only the last chunk may lack a last line feed.
      room += std::min(chunk.count + (chunk.contents.ends_with('\n') ? 0 : 1),
                       std::ssize(chunk.contents) / (2 * order) + 1);
    }
    coords_ = call->allocate_raw({room, order}, sizeof(Index));
    values_ = call->allocate({room}, DType::float64);
    in_parallel([&](Chunk& chunk) { parse(chunk); });
    for (const Chunk& chunk : chunks_) {
      if (chunk.failure) std::rethrow_exception(chunk.failure);
    }
  }

  /// The least and the greatest index of a mode, as written.
  std::pair<Index, Index> range(Index mode) const {
    std::pair<Index, Index> found{INT64_MAX, -1};
    for (const Chunk& chunk : chunks_)
      found = {std::min(found.first, chunk.least[mode]), std::max(found.second, chunk.greatest[mode])};
    return found;
  }

  /// The first line with this least or greatest index of a mode.
  Lines find(Index mode, Index index) const {
    const auto has_it = [&](const Chunk& chunk) { return chunk.least[mode] == index || chunk.greatest[mode] == index; };
    const Chunk& chunk = *std::ranges::find_if(chunks_, has_it);
    Lines lines(chunk.contents, chunk.first_line);
    while (lines.find_field() && indices_of_line(lines, mode + 1)[mode] != index) {
    }
    return lines;
  }

  /// Closes the gaps that comments and blank lines left.
  SparseTensor finish(Index index_base, Shape shape) {
    if (index_base == 0) {
      in_parallel([&](const Chunk& chunk) {
        std::for_each_n(coordinates(chunk.first_entry), chunk.count * order_, [](Index& index) { ++index; });
      });
    }
    Index count = 0;
    for (const Chunk& chunk : chunks_) {
      if (chunk.first_entry != count) {
        std::memmove(coordinates(count), coordinates(chunk.first_entry), chunk.count * order_ * sizeof(Index));
        std::memmove(values_.data<double>() + count, values_.data<double>() + chunk.first_entry,
                     chunk.count * sizeof(double));
      }
      count += chunk.count;
    }
    return {coords_.sliced(0, {0, count}), values_.sliced(0, {0, count}), std::move(shape)};
  }

 private:
  template <typename Work>
  void in_parallel(const Work& work) {
    cpu::parallel_for(call_->monitor(), std::ssize(chunks_), 1e6, [&](Index number) { work(chunks_[number]); });
  }

  Index* coordinates(Index entry) const { return static_cast<Index*>(coords_.data()) + entry * order_; }

  /// Stores indices as if the first were 1.
  void parse(Chunk& chunk) const try {
    Shape least(order_, INT64_MAX);
    Shape greatest(order_, -1);
    Shape indices(order_);
    Index* coords = coordinates(chunk.first_entry);
    double* values = values_.data<double>() + chunk.first_entry;
    Index count = 0;
    for (Lines lines(chunk.contents, chunk.first_line); lines.find_field(); ++count) {
      const Lines start = lines;
      const auto expect = [&](bool as_expected) {
        if (!as_expected) refuse_length(start);
      };
      for (Index& index : indices) {
        expect(lines.has_field());
        index = lines.index();
      }
      expect(lines.has_field() == has_values_);
      values[count] = has_values_ ? lines.value() : NAN;
      expect(!lines.has_field());
      for (Index mode = 0; mode < order_; ++mode) {
        least[mode] = std::min(least[mode], indices[mode]);
        greatest[mode] = std::max(greatest[mode], indices[mode]);
        *coords++ = indices[mode] - 1;
      }
    }
    chunk.count = count;
    chunk.least = std::move(least);
    chunk.greatest = std::move(greatest);
  } catch (const InvalidArgument&) {
    chunk.failure = std::current_exception();  // the earliest is reported, whichever thread finds it
  }

  [[noreturn]] void refuse_length(Lines line) const {
    const std::size_t found = line.fields().size();
    line.fail(text("expected ", order_, " indices", has_values_ ? " and a value" : "", ", found ", found,
                   found == 1 ? " field" : " fields"));
  }

  Call& call_;
  Index order_;
  bool has_values_;
  std::vector<Chunk> chunks_;
  RawTensor coords_;
  Tensor values_;
};

Index index_base_of(const Parser& parser, Index order, std::optional<Index> given) {
  Shape with_zero;
  for (Index mode = 0; mode < order; ++mode) {
    if (parser.range(mode).first == 0) with_zero.push_back(mode);
  }
  if (with_zero.empty() || given == 0) return given.value_or(1);
  if (given) parser.find(with_zero[0], 0).fail("it has index 0, but index_base is 1");
  if (std::ssize(with_zero) < order) {
    parser.find(with_zero[0], 0)
        .fail(text("index 0 occurs only in modes ", with_zero, " of ", order,
                   ", so the first index is unclear; if it is 0, pass index_base=0 (--index-base 0)"));
  }
  return 0;
}

}  // namespace

Parsed parse_tns(std::string_view contents, const ParseOptions& options, const Context& context) {
  require(options.index_base.value_or(0) == 0 || options.index_base == 1, "index_base must be 0 or 1, got ",
          options.index_base.value_or(0));
  if (contents.starts_with("\xEF\xBB\xBF")) contents.remove_prefix(3);
  Lines lines(contents, 1);
  const Header header = read_header(lines);
  const bool has_entries = lines.find_field();
  require(has_entries || !header.shape.empty(), "it holds no entries");
  const std::vector<std::string_view> first = Lines(lines).fields();
  if (first.size() == 1 && header.shape.empty() && options.order != 1) {
    lines.value_of(first[0]);
    lines.fail("expected indices and a value, found 1 field");
  }
  const Index order = header.shape.empty() ? options.order.value_or(std::ssize(first) - 1) : std::ssize(header.shape);
  require(order >= 1 && order == options.order.value_or(order), "its order is ", order, ", not ",
          options.order.value_or(order));

  Call call(context, Device::cpu());
  Parser parser(call, lines, order, !options.order || std::ssize(first) != order);
  const Index index_base = index_base_of(parser, order, options.index_base);
  Shape shape = header.shape;
  for (Index mode = 0; mode < order; ++mode) {
    const Index greatest = parser.range(mode).second;
    if (header.shape.empty()) shape.push_back(greatest + 1 - index_base);
    if (greatest - index_base >= shape[mode]) {
      parser.find(mode, greatest).fail(text("index ", greatest, " is beyond the header's extent of ", shape[mode]));
    }
  }
  SparseTensor tensor = parser.finish(index_base, std::move(shape));
  require(tensor.values.size() == header.count.value_or(tensor.values.size()), "the header announces ",
          header.count.value_or(0), " entries, but there are ", tensor.values.size());
  call.finish();
  return {std::move(tensor), index_base};
}

}  // namespace tenfold::sparse
