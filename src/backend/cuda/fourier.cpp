// Our kernel transforms tubes that fit shared memory, and changes their layout as it does. Short ones with a large
// prime factor are multiplied by the transform's matrix. cuFFT takes the others.

#include <cufftXt.h>

#include <algorithm>

#include "backend/cuda/cuda_backend.hpp"
#include "backend/fourier_plan.hpp"
#include "core/text.hpp"

namespace tenfold::cuda {
namespace {

void check(cufftResult status, const char* action) {
  if (status != CUFFT_SUCCESS) throw DeviceError(text("cuFFT failed to ", action, ": status ", status));
}

/// A prime factor p costs our kernel p steps for each entry, which must be many in all to repay a plan.
bool suits_kernel(const Tensor& tubes) {
  if (tubes.extent(1) > FourierPlan::longest_on_chip) return false;
  const Index prime = FourierPlan::largest_prime_factor(static_cast<int>(tubes.extent(1)));
  return prime < (is_complex(tubes.dtype()) ? 64 : 112) || prime * tubes.size() < Index{1} << 27U;
}

/// A real tube of odd length gains most, since the other ways take it as a complex one.
bool suits_matrix(const Tensor& tubes) {
  if (tubes.extent(1) > 512) return false;
  const FourierPlan plan(tubes.extent(1), tubes.dtype());
  const Index prime = FourierPlan::largest_prime_factor(plan.size);
  const bool faster =
      plan.real && !plan.halved ? prime > 11 && plan.size < 4 * prime : prime == plan.size && prime > 56 && prime < 128;
  return faster && prime * tubes.size() >= Index{1} << 24U;
}

}  // namespace

FourierPlans::Plan::Plan() { check(cufftCreate(&handle), "start"); }

const FourierPlans::Plan& FourierPlans::find(Index count, Index length, DType dtype) {
  const std::tuple key(count, length, dtype);
  if (const auto found = plans_.find(key); found != plans_.end()) return *found->second;
  if (plans_.size() == 16) {
    cuda::check(cudaDeviceSynchronize(), "finish its work");
    clear();
  }
  auto plan = std::make_unique<Plan>();
  long long size = length;
  check(cufftSetAutoAllocation(plan->handle, 0), "plan");
  const cufftResult status = cufftXtMakePlanMany(plan->handle, 1, &size, nullptr, 1, 0, data_type(dtype), nullptr, 1, 0,
                                                 data_type(dtype), count, &plan->work_bytes, data_type(dtype));
  if (status == CUFFT_ALLOC_FAILED) throw OutOfMemory("the GPU", length * size_of(dtype), "cuFFT's tables");
  check(status, "plan");
  return *(plans_[key] = std::move(plan));
}

// Its real transforms may pack two tubes into one, and so leak the rounding or the NaN of each into the other.
void CudaBackend::library_fourier(const Tensor& tubes, const Tensor& slices, Direction direction,
                                  const Tensor& factors) {
  const FourierPlan plan(tubes.extent(1), tubes.dtype());
  const Shape shape{tubes.extent(0), plan.size};
  const auto transform = [&](const Tensor& from, const Tensor& to) {
    const FourierPlans::Plan& library = toolbox_->fourier_plans().find(shape[0], shape[1], slices.dtype());
    const RawTensor work = allocate_raw({static_cast<Index>(library.work_bytes)}, 1);
    check(cufftSetStream(library.handle, stream_), "take a stream");
    check(cufftSetWorkArea(library.handle, work.data()), "take its memory");
    check(cufftXtExec(library.handle, from.data(), to.data(),
                      direction == Direction::forward ? CUFFT_FORWARD : CUFFT_INVERSE),
          "transform");
  };
  const bool odd = plan.real && !plan.halved;
  const Tensor rows = allocate(shape, slices.dtype());
  const auto real_parts = [&](const Tensor& complex) {
    return Tensor(complex.data(), tubes.dtype(), shape, {2 * shape[1], 2}, device());
  };
  if (direction == Direction::forward) {
    if (odd) {
      zero(rows);
      copy(tubes, real_parts(rows));
    }
    transform(odd ? rows : tubes, rows);
    return kernels::convert_spectra(queue_, plan, rows, slices, direction, {});
  }
  kernels::convert_spectra(queue_, plan, rows, slices, direction, factors);
  transform(rows, odd ? rows : tubes);
  if (odd) copy(real_parts(rows), tubes);
}

// In real arithmetic, over the modes (tube, part of the tube, frequency, part of the frequency).
void CudaBackend::dense_fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors) {
  const FourierPlan plan(tubes.extent(1), tubes.dtype());
  const DType dtype = real_part(tubes.dtype());
  const Index parts = tubes.extent(1) * (plan.real ? 1 : 2);
  const Shape all{tubes.extent(0), parts, plan.frequencies, 2};
  const Tensor matrix = kernels::fourier_matrix(queue_, plan, dtype, direction, factors);
  const Tensor of_tubes(tubes.data(), dtype, all, {parts, 1, 0, 0});
  const Tensor of_slices(slices.data(), dtype, all, {2, 0, 2 * tubes.extent(0), 1});
  contract(direction == Direction::forward
               ? ContractionPlan(of_tubes, matrix.restrided(all, {0, 1, 2 * parts, parts}), of_slices)
               : ContractionPlan(of_slices, matrix.restrided(all, {0, matrix.extent(1), 2, 1}), of_tubes),
           Precision::plain);
}

void CudaBackend::fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors) {
  if (suits_matrix(tubes)) return dense_fourier(tubes, slices, direction, factors);
  if (suits_kernel(tubes)) return kernels::fourier(queue_, tubes, slices, direction, factors);
  // Pieces bound the workspace, which a chirp multiplies.
  const Index piece = affordable(ceil_div(1 << 25, tubes.extent(1)), 10 * tubes.extent(1) * slices.element_size());
  for (Index first = 0; first < tubes.extent(0); first += piece) {
    const Range part{first, std::min(piece, tubes.extent(0) - first)};
    library_fourier(tubes.sliced(0, part), slices.sliced(1, part), direction, factors);
  }
}

}  // namespace tenfold::cuda
