#include "backend/call.hpp"

#include <algorithm>
#include <numeric>

#include "core/text.hpp"

namespace tenfold {
namespace {

Tensor copied(Backend& backend, const Tensor& tensor, DType dtype) {
  Tensor result = backend.allocate(tensor.shape(), dtype);
  backend.copy(tensor, result);
  return result;
}

Tensor contiguous(Backend& backend, const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : copied(backend, tensor, tensor.dtype());
}

/// Uploads a host tensor that has no gaps, in any order of modes, and keeps its strides.
Tensor uploaded(Backend& backend, const Tensor& host) {
  const Tensor flat = backend.allocate({1, host.size()}, host.dtype());
  backend.upload(host.restrided(flat.shape(), {}), flat, {});
  return flat.restrided(host.shape(), host.strides());
}

bool has_no_gaps(const Tensor& tensor) {
  Shape axes(tensor.order());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, std::greater{}, [&](Index mode) { return tensor.stride(mode); });
  return tensor.permuted(axes).is_contiguous();
}

}  // namespace

Call::Call(const Context& context, Device home, std::uint64_t seed) : monitor_(context), seed_(seed) {
  const Device device = context.device.value_or(home);
  backend_ = open_backend(device, home.is_cpu() || home == device ? context.stream : nullptr, monitor_);
  if (home != device) home_backend_ = open_backend(home, context.stream, monitor_);
  host_ = open_backend(Device::cpu(), nullptr, monitor_);
}

Tensor Call::row_major(const Tensor& input) {
  return input.device().is_cpu() && input.is_contiguous() ? input : take(input);
}

Tensor Call::resident(const Tensor& input) {
  require(input.device().is_cpu() || reinterpret_cast<std::uintptr_t>(input.data()) % size_of(input.dtype()) == 0,
          "GPU memory must be aligned to the size of its elements");
  if (input.device() == backend_->device()) return input;
  if (!input.device().is_cpu()) return resident(to_host(home_backend(), input));
  return uploaded(*backend_, has_no_gaps(input) ? input : contiguous(*host_, input));
}

Tensor Call::take(const Tensor& input) { return contiguous(*backend_, resident(input)); }

Tensor Call::deliver(const Tensor& result, DType dtype) {
  Tensor ready = result.dtype() == dtype ? contiguous(*backend_, result) : copy(result, dtype);
  if (!home_backend_) return ready;
  if (ready.size() == 0) return home_backend_->allocate(ready.shape(), dtype);
  const Tensor host = to_host(*backend_, ready);
  return home_backend_->device().is_cpu() ? host : uploaded(*home_backend_, host);
}

void Call::finish() {
  backend_->synchronize();
  if (home_backend_) home_backend_->synchronize();
  monitor_.finish();
}

Tensor Call::zeros(const Shape& shape, DType dtype) {
  Tensor result = backend_->allocate(shape, dtype);
  backend_->zero(result);
  return result;
}

Tensor Call::copy(const Tensor& tensor, DType dtype) { return copied(*backend_, tensor, dtype); }

std::vector<double> Call::read(const Tensor& tensor) {
  const Tensor host = to_host(*backend_, tensor);
  const auto* parts = static_cast<const double*>(host.data());
  const std::size_t step = is_complex(tensor.dtype()) ? 2 : 1;
  std::vector<double> values(tensor.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = parts[i * step];
  return values;
}

Tensor Call::write(const std::vector<double>& values) {
  return uploaded(*backend_, Tensor::view(values.data(), {std::ssize(values)}));
}

Tensor Call::to_host(Backend& backend, const Tensor& tensor) {
  if (tensor.device().is_cpu()) return contiguous(*host_, tensor);
  Tensor host = host_->allocate(tensor.shape(), tensor.dtype());
  backend.download(tensor, host);
  return host;
}

}  // namespace tenfold
