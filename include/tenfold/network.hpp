#pragma once

// Tensor trains and hierarchical Tucker tensors are both trees of three-way cores, and share these functions. None but
// `full` builds the full tensor. Two operands need one shape, tree, dtype and device.

#include <complex>
#include <span>
#include <string_view>
#include <vector>

#include "tenfold/context.hpp"
#include "tenfold/factored.hpp"

namespace tenfold {

/// What a core of shape (a, b, rank) joins. Children are the numbers of earlier nodes.
struct Node {
  static constexpr Index none = -1;

  /// The child whose rank is `a`. Without one, `a` is 1.
  Index left = none;

  /// The child whose rank is `b`, or else the tensor's mode whose extent it is.
  Index right = none;
  Index mode = none;

  bool operator==(const Node&) const = default;
};

/// Each node's core combines what its inputs span into `rank` vectors. The root is last, and its one vector is the
/// tensor. `ranks()` are those of the other nodes.
class Network : public Factored {
 public:
  const std::vector<Node>& nodes() const { return nodes_; }

  /// Whether it is a tensor train.
  bool is_chain() const { return nodes_.size() == shape_.size(); }

  /// Other cores on the same tree.
  Network with_cores(std::vector<Tensor> cores, Accuracy accuracy = {}) const;

 protected:
  Network(std::string_view format, std::vector<Node> nodes, std::vector<Tensor> cores, Accuracy accuracy);

 private:
  std::vector<Node> nodes_;
};

/// The dense tensor, row-major.
Tensor full(const Network& x, const Context& context = {});

/// The dense part that one range per mode selects, computed without the rest.
Tensor slice(const Network& x, const std::vector<Range>& ranges, const Context& context = {});

/// The values at points whose indices, one per mode, follow each other on the host. Negative ones count from the end.
Tensor entries(const Network& x, std::span<const Index> coordinates, const Context& context = {});

/// Ranks add in a sum or difference, and multiply in an elementwise product.
Network add(const Network& a, const Network& b, const Context& context = {});
Network subtract(const Network& a, const Network& b, const Context& context = {});
Network multiply(const Network& a, const Network& b, const Context& context = {});
Network scale(const Network& x, std::complex<double> factor, const Context& context = {});
Network conjugate(const Network& x, const Context& context = {});

/// The sum of conj(a) · b over all entries.
std::complex<double> dot(const Network& a, const Network& b, const Context& context = {});

/// The Frobenius norm, and its natural logarithm, which is finite even where the norm overflows.
double norm(const Network& x, const Context& context = {});
double log_norm(const Network& x, const Context& context = {});

/// The same tensor, with orthonormal columns in every core but the root's.
Network orthogonalize(const Network& x, const Context& context = {});

/// Lower ranks within the limits, of which one is needed. The result is orthogonalised, and its error is relative to
/// `x`.
Network round(const Network& x, const TruncationOptions& options, const Context& context = {});

/// For each rank, the singular values of the unfolding there, divided by the norm.
std::vector<std::vector<double>> spectra(const Network& x, const Context& context = {});

}  // namespace tenfold
