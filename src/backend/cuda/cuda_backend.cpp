#include "backend/cuda/cuda_backend.hpp"

#include <algorithm>

#include "backend/cuda/kernels/sparse_operations.hpp"
#include "backend/plugin.hpp"
#include "core/text.hpp"

namespace tenfold::cuda {
namespace {

bool is_recorded(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "describe a stream");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace

CudaBackend::CudaBackend(Device device, void* stream, Monitor& monitor)
    : Backend(device, monitor),
      current_(device.index),
      gpu_(Gpu::get(device.index)),
      stream_(static_cast<cudaStream_t>(stream)),
      toolbox_(gpu_.borrow_toolbox()),
      queue_{*this, stream_, gpu_.multiprocessors(), gpu_.shared_memory()},
      recorded_(is_recorded(stream_)) {
  if (!recorded_) toolbox_->follow_earlier_work(stream_);
}

CudaBackend::~CudaBackend() {
  if (waits_) cudaStreamSynchronize(stream_);
  *running_ = false;
  gpu_.return_toolbox(std::move(toolbox_));
  if (drew_from_pool_ && !recorded_) gpu_.trim();
}

Index CudaBackend::available() const { return gpu_.available(); }

std::shared_ptr<void> CudaBackend::allocate_pooled(Index bytes) {
  BlockCache* cache = recorded_ ? nullptr : &toolbox_->blocks();
  void* data = recorded_ ? nullptr : cache->take(bytes);
  if (data == nullptr) {
    drew_from_pool_ = true;
    data = gpu_.allocate(bytes, stream_);
  }
  const auto release = [running = running_, stream = stream_, index = device().index, cache, bytes](void* memory) {
    if (*running && cache != nullptr) return cache->give(memory, bytes, stream);
    if (*running) return static_cast<void>(cudaFreeAsync(memory, stream));
    // A result may since have been read on any stream, and the call's own may be gone.
    const CurrentDevice current(index);
    cudaDeviceSynchronize();
    cudaFreeAsync(memory, nullptr);
  };
  return {data, release};
}

std::shared_ptr<void> CudaBackend::allocate_exactly(Index bytes) {
  void* data = try_allocate(bytes);
  if (data == nullptr) {  // the pool may be keeping it
    Gpu::release_workspaces();
    data = try_allocate(bytes);
  }
  if (data == nullptr) throw OutOfMemory(device().name(), bytes);
  return {data, [index = device().index](void* memory) {
            const CurrentDevice current(index);
            cudaDeviceSynchronize();
            cudaFree(memory);
          }};
}

// The driver maps pages of 2 MiB, which only blocks of up to 1 MiB share.
Index CudaBackend::footprint(Index bytes) const { return round_up(bytes, bytes <= 1 << 20 ? 512 : 2 << 20); }

RawTensor CudaBackend::allocate_tightly(Index bytes) {
  void* data = toolbox_->tight_block(std::max<Index>(bytes, 1));
  if (data == nullptr) throw OutOfMemory(device().name(), bytes);
  return {data, 1, {bytes}, {}, device()};
}

std::unique_ptr<sparse::Operations> CudaBackend::sparse_operations() {
  return std::make_unique<kernels::SparseOperations>(queue_);
}

void CudaBackend::synchronize() { check(cudaStreamSynchronize(stream_), "finish its work"); }

void CudaBackend::leave_running() {
  if (!recorded_) toolbox_->mark_busy(stream_);
  waits_ = false;
}

void CudaBackend::copy_raw(const RawTensor& from, const RawTensor& to) {
  if (from.size() == 0) return;
  const CopyPlan plan(from, to);
  const bool streams = !plan.transposes() && plan.word == 16 && plan.modes[0].extent >= 64;
  if (streams || plan.is_in_order() || plan.count < 1 << 17) return kernels::copy_words(queue_, plan);
  kernels::move_tiles(queue_, TilePlan(plan, Overlap::none, tile_memory(Overlap::none)), nullptr);
}

void CudaBackend::copy_each(const std::vector<Tensor>& from, const std::vector<Tensor>& to) {
  const auto is_plain = [](const Tensor& tensor) {
    return tensor.is_contiguous() && reinterpret_cast<std::uintptr_t>(tensor.data()) % 16 == 0;
  };
  std::ranges::all_of(from, is_plain) ? kernels::copy_each(queue_, from, to) : Backend::copy_each(from, to);
}

void CudaBackend::convert(const Tensor& from, const Tensor& to) {
  kernels::change_precision(queue_, CopyPlan(from, to), from.dtype());
}

TileMemory CudaBackend::tile_memory(Overlap overlap) const { return kernels::tile_memory(queue_, overlap); }

Index CudaBackend::tiles_held(const TilePlan& plan, Index /*scratch_bytes*/) {
  return kernels::tiles_held(queue_, plan);
}

void CudaBackend::move_tiles(const TilePlan& plan, const RawTensor& scratch) {
  kernels::move_tiles(queue_, plan, scratch.data());
}

void CudaBackend::move_vectors(const CyclePlan& plan) { kernels::move_vectors(queue_, plan); }

void CudaBackend::prepare(const CyclePlan& plan) { kernels::prepare(plan); }

void CudaBackend::zero(const RawTensor& tensor) {
  check(cudaMemsetAsync(tensor.data(), 0, tensor.bytes(), stream_), "clear memory");
}

void CudaBackend::add_noise(const Tensor& tensor, double amplitude, std::uint64_t seed) {
  kernels::add_noise(queue_, tensor, amplitude, seed);
}

void CudaBackend::scale(const Tensor& stack, const Tensor& factors) { kernels::scale(queue_, stack, factors); }

void CudaBackend::add(const Tensor& from, const Tensor& to, double factor) { kernels::add(queue_, from, to, factor); }

void CudaBackend::add_to_rows(const Tensor& offsets, const Tensor& rows) {
  kernels::add_to_rows(queue_, offsets, rows);
}

Tensor CudaBackend::one(DType dtype) const { return gpu_.ones().as(dtype, device()); }

Tensor CudaBackend::observe(const Tensor& model, const Tensor& data, const Observation& observation) {
  return kernels::observe(queue_, model, data, observation);
}

Tensor CudaBackend::reduce(const Tensor& tensor, Reduction reduction) {
  return kernels::reduce(queue_, tensor, reduction);
}

Tensor CudaBackend::reduce_each(const std::vector<Tensor>& tensors, Reduction reduction) {
  return kernels::reduce_each(queue_, tensors, reduction);
}

Tensor CudaBackend::raise(const Tensor& values, Power power, double floor) {
  return kernels::raise(queue_, values, power, floor);
}

void CudaBackend::sketch(const Tensor& block, const Tensor& out, const Tensor& energy, const SketchOptions& options) {
  kernels::sketch(queue_, Matrices(block), Matrices(out), energy, options);
}

Tensor CudaBackend::look_up(const Tensor& core, const Tensor& indices, const Tensor& weights) {
  return kernels::look_up(queue_, core, indices, weights);
}

Tensor CudaBackend::leading_exponents(const ScaledCore& core) { return kernels::leading_exponents(queue_, core); }

Tensor CudaBackend::rescale(const ScaledCore& core, const Tensor& exponents) {
  return kernels::rescale(queue_, core, exponents);
}

Tensor CudaBackend::amplification(const Tensor& gram, const Tensor& inverse) {
  return kernels::amplification(queue_, gram, inverse);
}

namespace {

std::vector<Device> usable_devices() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    throw DeviceError(text("no usable GPU: ", cudaGetErrorString(status)));
  }
  std::vector<Device> found;
  for (int index = 0; index < count; ++index) {
    int major = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index);
    if (major >= 8) found.push_back(Device::cuda(index));
  }
  if (found.empty()) throw DeviceError("no usable GPU: none has compute capability 8.0 or more");
  return found;
}

std::unique_ptr<Backend> open(Device device, void* stream, Monitor& monitor) {
  return std::make_unique<CudaBackend>(device, stream, monitor);
}

}  // namespace
}  // namespace tenfold::cuda

extern "C" const tenfold::CudaPlugin* tenfold_cuda_plugin() {
  using namespace tenfold::cuda;
  static const tenfold::CudaPlugin plugin{usable_devices, open, Gpu::release_workspaces};
  return &plugin;
}
