#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backend/contraction_plan.hpp"
#include "backend/cycle_plan.hpp"
#include "backend/observation.hpp"
#include "backend/sandwich.hpp"
#include "backend/small_contraction.hpp"
#include "backend/tile_plan.hpp"
#include "core/monitor.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

class Workspace;

namespace blocks {
class Operations;
}

namespace sparse {
class Operations;
}

/// Swaps the rows and columns of a stack of matrices, of shape (stack, rows, columns).
inline Tensor transposed(const Tensor& matrices) { return matrices.permuted({0, 2, 1}); }

/// A factor of a product: a stack of matrices whose rows or columns are contiguous.
struct Operand {
  Operand(Tensor stack, bool conjugated = false) : matrices(std::move(stack)), conjugate(conjugated) {}

  Tensor matrices;
  bool conjugate;
};

inline Operand adjoint(const Tensor& matrices) { return {transposed(matrices), true}; }

enum class Precision : std::uint8_t {
  wide,    ///< multiply and accumulate in float64
  plain,   ///< in the wider operand's dtype, or better
  native,  ///< as accurate as `plain` in norm, but entries far under a factor's largest may lose digits
  reduced  ///< the same, and single-precision factors may be rounded to 11 bits
};

struct ProductOptions {
  double scale = 1;
  bool accumulate = false;

  /// The right factor is the adjoint of the left one, so that half of the work is enough.
  bool hermitian = false;

  Precision precision = Precision::wide;

  /// If set, a float64 vector that gains each product's squared norm, taken before it is rounded to the output.
  const Tensor* energy = nullptr;
};

/// A sparse sign embedding. Columns are cut into segments as wide as the sketch; each segment is rotated at random,
/// each column takes a random sign, and the segments are summed. So E[S Sᴴ] = A Aᴴ.
struct SketchOptions {
  std::uint64_t seed = 0;

  /// Where the block starts among the columns of the whole matrix.
  Index first_column = 0;
};

enum class Reduction : std::uint8_t {
  energy,  ///< the sum of squared magnitudes
  largest  ///< the largest real or imaginary part in magnitude; infinite if any is NaN
};

/// What `Backend::raise` can raise a value to: 0, 1/2 or -1/2.
enum class Power : std::uint8_t { zeroth, root, inverse_root };

enum class Direction : std::uint8_t { forward, inverse };

enum class Triangle : std::uint8_t {
  factor,
  inverse,
  unchecked_inverse  ///< may hold NaN where a larger shift was needed, which spares a wait for the device
};

/// Falling float64 values, (batch, n), and orthonormal vectors in the columns of (batch, n, n).
struct Eigenpairs {
  Tensor values;
  Tensor vectors;
};

/// A thin SVD, with falling float64 `s`.
struct SingularTriplets {
  Tensor u;
  Tensor s;
  Tensor vh;
};

struct QrFactors {
  Tensor q;
  Tensor r;
};

/// What Cholesky QR would have to do, in place of Householder's.
struct QrTask {
  /// At least 3 for columns that are dependent, or nearly.
  int rounds = 2;

  bool with_q = true;
};

/// A contiguous three-way core whose entry [i, j, k] stands for itself times 2^(first[i] + second[j] + last[k]).
/// The exponents are float64 vectors, and an absent one is zero.
struct ScaledCore {
  Tensor values;
  Tensor first{};
  Tensor second{};
  Tensor last{};
};

/// What an algorithm may know of a device, to choose between methods.
struct Traits {
  /// How far, relative to the data's energy, a native single-precision projection may misjudge its own energy.
  double native_noise;

  /// Whether a Gram matrix is formed faster in single precision than in double.
  bool native_gram_is_faster;

  /// Whether `svd` beats the eigensolvers that could stand in for it. It then takes single precision too.
  bool svd_is_fast;

  /// Whether there is a `contract_small`.
  bool batches_small_contractions;

  /// The arithmetic that could be done in the time that the smallest operation takes.
  double flops_per_operation;

  /// The float64 arithmetic that can be done on each byte of a streamed block while the next one arrives.
  double streamed_flops_per_byte;

  /// How much of a tensor `move_tiles` can hold without scratch memory.
  Index on_chip_bytes;
};

/// What a contraction costs, in seconds: to start, for each multiplication, and for each element read or written.
struct Rates {
  double operation;
  double product;
  double element;

  /// How large intermediates should be where work can be cut into pieces.
  Index working_bytes;
};

/// What `Backend::one` points into: 1 + 0i in each precision.
struct Ones {
  Tensor as(DType dtype, Device device) {
    return {is_wide(dtype) ? static_cast<void*>(wide) : narrow, dtype, {}, {}, device};
  }

  alignas(16) double wide[2] = {1, 0};
  float narrow[2] = {1, 0};
};

/// The operations that algorithms are written against, bound to one device and stream for the length of one call.
/// Tensors live on that device unless named `host`. A `gram` is a wide, contiguous, positive semidefinite stack.
class Backend {
 public:
  /// Told that a range of columns may be used by the operations that follow.
  using Arrival = std::function<void(Range)>;

  /// Writes a block into host bytes, and returns how many it took.
  using Fill = std::function<Index(Index block, void* host)>;

  /// Works on a block's bytes on the device, which are reused once the operations that it issued are done.
  using Use = std::function<void(Index block, void* data)>;

  Backend(Device device, Monitor& monitor) : device_(device), monitor_(monitor) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  Device device() const { return device_; }
  Monitor& monitor() const { return monitor_; }
  virtual Traits traits() const = 0;
  virtual Rates rates(DType dtype, Precision precision) const = 0;

  /// All the memory that this process could have on the device.
  virtual Index capacity() const = 0;

  /// How much of it is free now.
  virtual Index available() const = 0;

  /// From now on, all memory comes from the workspace.
  void bound_by(std::shared_ptr<Workspace> workspace) { workspace_ = std::move(workspace); }

  /// The bytes that the workspace has left; with none, more than any device has.
  Index room() const;

  /// How many of `count` optional buffers of this size to allocate: at least one, and within a third of the room.
  Index affordable(Index count, Index bytes) const;

  /// Counts against the workspace, while the result lives, what a library allocates by itself.
  std::shared_ptr<void> claim(Index bytes);

  /// The size of a block on its way to or from the device. Streaming holds up to ten.
  Index block_bytes() const;

  /// They are valid as long as the back end is.
  virtual std::unique_ptr<blocks::Operations> block_operations() = 0;
  virtual std::unique_ptr<sparse::Operations> sparse_operations() = 0;

  /// Row-major and uninitialised.
  RawTensor allocate_raw(const Shape& shape, Index element_size);
  Tensor allocate(const Shape& shape, DType dtype) { return {allocate_raw(shape, size_of(dtype)), dtype}; }

  /// Bytes that take as little of the device as it allows, which a pool would round up. Valid until the next such call.
  virtual RawTensor allocate_tightly(Index bytes) { return allocate_raw({bytes}, 1); }

  /// The number 1, which is always there.
  virtual Tensor one(DType dtype) const = 0;

  /// Waits for all work, and throws if any of it failed.
  virtual void synchronize() = 0;

  /// Lets the call end without waiting for its work.
  virtual void leave_running() {}

  /// Copies a contiguous matrix. With `arrived`, goes by blocks of columns, whose work overlaps later copies.
  virtual void upload(const RawTensor& host, const RawTensor& to, const Arrival& arrived) = 0;

  /// Passes blocks of at most `bytes` through the device. Filling one overlaps the upload and the use of earlier ones,
  /// and may run on another thread if this is the CPU.
  virtual void stream(Index blocks, Index bytes, const Fill& fill, const Use& use) = 0;

  /// Copies to a contiguous tensor, or to any of at most `block_bytes`, and waits for it.
  virtual void download(const RawTensor& from, const RawTensor& host) = 0;

  /// Copies between any strides.
  virtual void copy_raw(const RawTensor& from, const RawTensor& to) = 0;

  /// The same, and between single and double precision.
  void copy(const Tensor& from, const Tensor& to);

  /// Copies each tensor to the new contiguous one of its shape and dtype.
  virtual void copy_each(const std::vector<Tensor>& from, const std::vector<Tensor>& to);

  virtual TileMemory tile_memory(Overlap overlap) const = 0;

  /// How many tiles can be read before the first is written.
  virtual Index tiles_held(const TilePlan& plan, Index scratch_bytes) = 0;

  /// The steps of a permutation in place. They reserve no memory on the device.
  virtual void move_tiles(const TilePlan& plan, const RawTensor& scratch) = 0;
  virtual void move_vectors(const CyclePlan& plan) = 0;

  /// Loads the code that the plan needs.
  virtual void prepare(const CyclePlan& /*plan*/) {}

  /// Clears a contiguous tensor.
  virtual void zero(const RawTensor& tensor) = 0;

  /// Adds noise, uniform on ±amplitude, to each part of a wide contiguous tensor.
  virtual void add_noise(const Tensor& tensor, double amplitude, std::uint64_t seed) = 0;

  /// Multiplies [:, i, :] of a contiguous stack by the float64 factors[i].
  virtual void scale(const Tensor& stack, const Tensor& factors) = 0;

  /// The powers of a float64 vector of any stride. Values of at most `floor` give 0, and NaN gives NaN.
  virtual Tensor raise(const Tensor& values, Power power, double floor) = 0;

  /// to += factor · from, for contiguous tensors of one shape and dtype.
  virtual void add(const Tensor& from, const Tensor& to, double factor) = 0;

  /// Adds offsets[m] to each rows[m, i], which is contiguous. So is each offsets[m], and they may all be one.
  virtual void add_to_rows(const Tensor& offsets, const Tensor& rows) = 0;

  /// Replaces each entry of a contiguous model as the observation says, or by 0 if it is NaN in the data or held out.
  /// Returns the energy of the entries that are left, and the energy that those held out would have had.
  virtual Tensor observe(const Tensor& model, const Tensor& data, const Observation& observation) = 0;

  /// Between contiguous tubes, (count, length), and their DFTs, (frequencies, count), of which real tubes keep half.
  /// The length is at most `FourierPlan::longest`. The inverse weighs each frequency by its float64 factor, if given.
  virtual void fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors) = 0;

  /// One float64 value for each index of the first mode of a contiguous tensor.
  virtual Tensor reduce(const Tensor& tensor, Reduction reduction) = 0;

  /// One for each of some contiguous tensors of one precision.
  virtual Tensor reduce_each(const std::vector<Tensor>& tensors, Reduction reduction) = 0;

  /// out = scale · a · b, with dtypes all real or all complex. An operand with one matrix serves the whole stack.
  /// If `out` or `energy` has one entry where the operands have more, it receives their sum.
  virtual void product(const Operand& a, const Operand& b, const Tensor& out, const ProductOptions& options) = 0;

  /// Computes a contraction of one dtype, in `plain` precision or less. The largest entry that `native` speaks of is
  /// that of a row or column.
  virtual void contract(const ContractionPlan& plan, Precision precision) = 0;

  /// In the order of their stages, if the traits offer it.
  virtual void contract_small(const std::vector<SmallContraction>& /*contractions*/) {}

  /// Computes the sums with no intermediate in memory. The largest entry that `native` speaks of is that of a matrix.
  virtual void sandwiches(const std::vector<Sandwich>& sums, Precision precision) = 0;

  /// The time of one term of such a sum; infinite if the device cannot do it.
  virtual double sandwich_seconds(const SandwichShape& shape, DType dtype, Precision precision) const = 0;

  /// out[p, :] = weights[p, :] · core[:, indices[p], :], wide, for a contiguous core and float64 indices.
  /// Absent weights are 1.
  virtual Tensor look_up(const Tensor& core, const Tensor& indices, const Tensor& weights) = 0;

  /// The binary exponent of the largest entry at each last index. It is at least `last` - 60 if `last` is given: what
  /// has cancelled beyond that is rounding error.
  virtual Tensor leading_exponents(const ScaledCore& core) = 0;

  /// The wide tensor that the core stands for, with each last index k divided by 2^exponents[k].
  virtual Tensor rescale(const ScaledCore& core, const Tensor& exponents) = 0;

  /// Adds the block's sketch to `out`, which has the block's dtype and orientation, and its squared norms to `energy`.
  /// The block at column 0 overwrites `out`. If `out` is one matrix, those of the block stand side by side.
  virtual void sketch(const Tensor& block, const Tensor& out, const Tensor& energy, const SketchOptions& options) = 0;

  /// The upper triangle R of Rᴴ R = G + δ diag(G), or its inverse. δ is `shift`, raised as far as rounding demands.
  virtual Tensor cholesky(const Tensor& gram, Triangle triangle, double shift) = 0;

  /// Σ 1 / λ over the eigenvalues of G with its diagonal scaled to 1, from R⁻¹. It is huge if a column is zero.
  virtual Tensor amplification(const Tensor& gram, const Tensor& inverse) = 0;

  /// y ← y R⁻¹ by substitution, for a wide contiguous stack. Unlike a product with the inverse, it is backward
  /// stable.
  virtual void divide(const Tensor& y, const Tensor& triangle) = 0;

  /// Values are accurate relative to the largest; up to `jacobi_limit`, also relative to the diagonal's grading.
  virtual Eigenpairs eigh(const Tensor& gram) = 0;

  /// The largest size that `eigh` solves by Jacobi rotations, in one launch for a whole batch.
  virtual Index jacobi_limit(DType dtype) const = 0;

  /// Of a contiguous stack, with partial pivoting and in its own dtype. A singular matrix gives huge entries, or ones
  /// that are not finite.
  virtual Tensor invert(const Tensor& matrices) = 0;

  /// Whether `solve` exists, and is faster than `invert` and a product for matrices of this side.
  virtual bool solves_faster(Index /*side*/, Index /*right_sides*/) const { return false; }

  /// Replaces each row b of a contiguous stack by the x of A x = b, with the pivoting and precision of `invert`.
  virtual void solve(const Tensor& /*matrices*/, const Tensor& /*rows*/) {}

  /// The thin QR of a contiguous stack, if that is faster here than the task. Unless that takes over two rounds or
  /// lacks Q, the diagonal is not negative.
  virtual std::optional<QrFactors> householder_qr(const Tensor& matrices, QrTask task) = 0;

  /// Of a wide contiguous stack with rows <= columns.
  virtual SingularTriplets svd(const Tensor& matrices) = 0;

 private:
  /// The two ways to allocate: the fastest, and the one that takes no more of the device than `footprint` says.
  virtual std::shared_ptr<void> allocate_pooled(Index bytes) = 0;
  virtual std::shared_ptr<void> allocate_exactly(Index bytes) = 0;
  virtual Index footprint(Index bytes) const = 0;

  /// Copies to the other precision.
  virtual void convert(const Tensor& from, const Tensor& to) = 0;

  Device device_;
  Monitor& monitor_;
  std::shared_ptr<Workspace> workspace_;
};

/// Throws a `DeviceError` that says what is missing if the device cannot be used.
std::unique_ptr<Backend> open_backend(Device device, void* stream, Monitor& monitor);

}  // namespace tenfold
