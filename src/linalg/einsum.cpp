// The public `contract`: einsum notation, read as NumPy reads it.

#include <algorithm>
#include <array>
#include <optional>

#include "core/text.hpp"
#include "linalg/contract.hpp"
#include "tenfold/contract.hpp"

namespace tenfold {
namespace {

/// A letter is its own label. The modes under an ellipsis count up from here, the last of them first.
constexpr Index first_unnamed = 128;
constexpr Index most_unnamed = 64;
constexpr Index most_operands = 256;

bool is_letter(char symbol) { return (symbol >= 'a' && symbol <= 'z') || (symbol >= 'A' && symbol <= 'Z'); }

std::string describe(Index label) {
  if (label < first_unnamed) return text("index '", static_cast<char>(label), "'");
  return text("mode ", first_unnamed - label - 1, " of the ellipsis");
}

/// The indices of one operand, or of the result.
struct Term {
  explicit Term(std::string_view written) : written(written) {
    for (std::size_t place = 0; place < written.size(); ++place) {
      if (is_letter(written[place])) {
        letters.push_back(written[place]);
      } else if (written.substr(place, 3) == "...") {
        require(!ellipsis, "contract: the term '", written, "' has two ellipses");
        ellipsis = std::ssize(letters);
        place += 2;
      } else if (written[place] != ' ') {
        throw InvalidArgument(text("contract: an index must be a letter from a to z or A to Z, got '",
                                   written.substr(place), "' in the term '", written, "'"));
      }
    }
  }

  Shape labels(Index unnamed) const {
    Shape all = letters;
    for (Index mode = 0; mode < unnamed; ++mode) all.insert(all.begin() + ellipsis.value_or(0), first_unnamed + mode);
    return all;
  }

  std::string_view written;
  Shape letters;
  std::optional<Index> ellipsis;
};

class Equation {
 public:
  Equation(std::string_view equation, const std::vector<Tensor>& operands) {
    require(std::ssize(operands) <= most_operands, "contract: the limit is ", most_operands, " operands, got ",
            operands.size());
    const std::size_t arrow = equation.find("->");
    std::string_view inputs = equation.substr(0, arrow);
    const Index terms = std::ranges::count(inputs, ',') + 1;
    require(terms == std::ssize(operands), "contract: the equation '", equation, "' has ", terms, " terms for ",
            operands.size(), " operands");
    for (const Tensor& operand : operands) {
      const std::size_t comma = inputs.find(',');
      add_operand(Term(inputs.substr(0, comma)), operand);
      inputs.remove_prefix(comma + 1);
    }
    require_alike("contract", "operand", operands);
    arrow == std::string_view::npos ? keep_single_indices() : keep(Term(equation.substr(arrow + 2)));
  }

  const Shape& labels(std::size_t operand) const { return labels_[operand]; }
  const Shape& kept() const { return kept_; }

  Shape shape() const {
    Shape extents;
    for (const Index label : kept_) extents.push_back(uses_[label].extent);
    return extents;
  }

 private:
  struct Use {
    Index count = 0;
    Index extent = 1;
    Index operand = 0;
  };

  void add_operand(const Term& term, const Tensor& operand) {
    const Index number = std::ssize(labels_);
    const Index unnamed = operand.order() - std::ssize(term.letters);
    require(term.ellipsis ? unnamed >= 0 : unnamed == 0, "contract: the term '", term.written, "' names ",
            term.letters.size(), " modes, but operand ", number, " has shape ", operand.shape());
    require(unnamed <= most_unnamed, "contract: an ellipsis is limited to ", most_unnamed, " modes, got ", unnamed);
    unnamed_ = std::max(unnamed_, unnamed);
    const Shape& labels = labels_.emplace_back(term.labels(unnamed));
    for (Index mode = 0; mode < operand.order(); ++mode) {
      Use& use = uses_[labels[mode]];
      const Index extent = operand.extent(mode);
      const Index on_diagonal = operand.extent(std::ranges::find(labels, labels[mode]) - labels.begin());
      if (extent != on_diagonal || (extent != use.extent && extent != 1 && use.extent != 1)) {
        const bool own = extent != on_diagonal;
        throw InvalidArgument(text("contract: ", describe(labels[mode]), " has extent ", own ? on_diagonal : use.extent,
                                   " in operand ", own ? number : use.operand, " but ", extent, " in operand ",
                                   number));
      }
      use = extent == 1 ? Use{use.count + 1, use.extent, use.operand} : Use{use.count + 1, extent, number};
    }
  }

  void keep(const Term& term) {
    require(term.ellipsis || unnamed_ == 0, "contract: the result '", term.written, "' needs an ellipsis too");
    kept_ = term.labels(unnamed_);
    for (const Index label : term.letters) {
      if (uses_[label].count == 0)
        throw InvalidArgument(text("contract: the result's ", describe(label), " is in no operand"));
      if (std::ranges::count(kept_, label) > 1)
        throw InvalidArgument(text("contract: the result repeats ", describe(label)));
    }
  }

  void keep_single_indices() {
    kept_ = Term("").labels(unnamed_);
    for (Index label = 0; label < first_unnamed; ++label) {
      if (uses_[label].count == 1) kept_.push_back(label);
    }
  }

  std::array<Use, first_unnamed + most_unnamed> uses_{};
  std::vector<Shape> labels_;
  Shape kept_;
  Index unnamed_ = 0;
};

Tensor compute(Call& call, const Equation& equation, const std::vector<Tensor>& operands, Tensor out) {
  if (std::ranges::any_of(operands, [](const Tensor& operand) { return operand.size() == 0; })) {
    if (out.data() == nullptr) out = call->allocate(equation.shape(), operands.front().dtype());
    call->zero(out);
    return out;
  }
  std::vector<linalg::Labelled> labelled;
  labelled.reserve(operands.size());
  for (const Tensor& operand : operands) labelled.push_back({call.resident(operand), equation.labels(labelled.size())});
  return linalg::contract(call, std::move(labelled), equation.kept(), std::move(out));
}

}  // namespace

Tensor contract(std::string_view equation, const std::vector<Tensor>& operands, const Context& context) {
  const Equation parsed(equation, operands);
  Call call(context, operands.front().device());
  Tensor result = call.deliver(compute(call, parsed, operands, {}), operands.front().dtype());
  call.finish();
  return result;
}

Shape contraction_shape(std::string_view equation, const std::vector<Tensor>& operands) {
  return Equation(equation, operands).shape();
}

void queue_contraction(std::string_view equation, const std::vector<Tensor>& operands, const Tensor& out,
                       void* stream) {
  const Equation parsed(equation, operands);
  require(out.shape() == parsed.shape() && (out.size() == 0 || out.is_contiguous()) &&
              out.dtype() == operands.front().dtype() && out.device() == operands.front().device(),
          "contract: the result must be row-major, with the operands' dtype and device, and of shape ", parsed.shape());
  const Context context{.stream = stream};
  Call call(context, out.device());
  if (out.size() > 0) compute(call, parsed, operands, out);
  call->leave_running();
}

}  // namespace tenfold
