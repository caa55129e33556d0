#include "stream/shards.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <string_view>

#include "backend/cpu/threads.hpp"
#include "core/text.hpp"

namespace tenfold::stream {
namespace {

/// An exception as it travels between shards.
struct Failure {
  enum Kind : std::uint8_t { argument, memory, device, cancelled, file, other, foreign };

  static Failure of(const std::exception_ptr& thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const InvalidArgument& error) {
      return {argument, 0, error.what()};
    } catch (const OutOfMemory& error) {
      return {memory, error.bytes(), error.what()};
    } catch (const std::bad_alloc&) {
      return {memory, 0, "out of memory on cpu"};
    } catch (const DeviceError& error) {
      return {device, 0, error.what()};
    } catch (const Cancelled& error) {
      return {cancelled, 0, error.what()};
    } catch (const FileError& error) {
      return {file, error.code(), error.what()};
    } catch (const Error& error) {
      return {other, 0, error.what()};
    } catch (const std::exception& error) {
      return {foreign, 0, error.what()};
    } catch (...) {
      return {foreign, 0, "an unknown exception"};
    }
  }

  [[noreturn]] void raise() const {
    if (kind == argument) throw InvalidArgument(message);
    if (kind == memory) throw OutOfMemory(number, message);
    if (kind == device) throw DeviceError(message);
    if (kind == cancelled) throw Cancelled(message);
    if (kind == file) throw FileError(static_cast<int>(number), message);
    throw Error(message);
  }

  Index kind;
  Index number;
  std::string message;
};

std::string machine_name() {
  char name[256] = {};
  gethostname(name, sizeof(name) - 1);
  return name;
}

std::string own_cores() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  return {reinterpret_cast<const char*>(&cores), sizeof(cores)};
}

/// Bytes `done` and on of a contiguous tensor.
RawTensor bytes_of(const RawTensor& tensor, Index done, Index count) {
  return {static_cast<std::byte*>(tensor.data()) + done, 4, {1, count / 4}, {}, tensor.device()};
}

}  // namespace

Shards::Shards(Communicator* comm)
    : comm_(comm), own_(comm != nullptr ? comm->shard() : 0), count_(comm != nullptr ? comm->shards() : 1) {}

void Shards::attempt(const std::function<void()>& work) {
  if (comm_ == nullptr) return work();
  try {
    if (!failure_) work();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Shards::communicate(Index bytes, const std::function<void()>& operation) {
  if (comm_ == nullptr) return;
  ended_ = true;
  operation();
  ended_ = false;
  exchanged_ += bytes;
}

template <typename Sequence>
void Shards::broadcast(Sequence& items, int from) {
  const auto send = [&](std::span<std::byte> bytes) {
    communicate(std::ssize(bytes), [&] { comm_->broadcast(bytes, from); });
  };
  Index count = std::ssize(items);
  send(std::as_writable_bytes(std::span(&count, 1)));
  items.resize(count);
  if (count > 0) send(std::as_writable_bytes(std::span(items)));
}

void Shards::agree() {
  std::vector<double> failures{failure_ ? 1.0 : 0.0};
  sum(failures);
  if (failures.front() == 0) return;
  failures = gather(failure_ ? 1 : 0);
  const auto first = static_cast<int>(std::ranges::find(failures, 1) - failures.begin());
  Failure failure = failure_ ? Failure::of(failure_) : Failure{};
  Shape numbers{failure.kind, failure.number};
  broadcast(numbers, first);
  broadcast(failure.message, first);
  ended_ = true;
  if (first == own_ && failure.kind == Failure::foreign) std::rethrow_exception(failure_);
  Failure{numbers[0], numbers[1], text(failure.message, " (on shard ", first, ")")}.raise();
}

void Shards::join(Call& call) {
  const auto sharing = [&](const std::string& resource) {
    const auto mark = static_cast<double>(std::hash<std::string>{}(machine_name() + resource) >> 12U);
    return std::ranges::count(gather(mark), mark);
  };
  const Index on_machine = sharing("");
  const Index on_device = sharing(call->device().name());
  threads_ = std::make_shared<cpu::ThreadShare>(static_cast<int>(sharing(own_cores())));
  attempt([&] { call.limit_to_free_memory(on_device, on_machine); });
  const auto bytes = static_cast<Index>(std::ranges::min(gather(static_cast<double>(call->block_bytes()))));
  attempt([&] {
    outbox_ = call.host().allocate_raw({bytes}, 1);
    inbox_ = call.host().allocate_raw({bytes}, 1);
  });
  agree();
}

void Shards::require_same(const std::string& description) {
  std::string leaders = description;
  broadcast(leaders, 0);
  attempt([&] { require(leaders == description, "the shards disagree: ", leaders, " on shard 0, but ", description); });
  agree();
}

std::vector<double> Shards::gather(double value) {
  std::vector<double> values(count_);
  values[own_] = value;
  sum(values);
  return values;
}

void Shards::sum(std::vector<double>& values) {
  const Tensor view = Tensor::view(values.data(), {std::ssize(values)});
  if (!values.empty()) communicate(view.bytes(), [&] { comm_->sum(view); });
}

void Shards::broadcast(std::vector<Shape>& lists) {
  Shape flat;
  for (const Shape& list : lists) {
    flat.push_back(std::ssize(list));
    flat.insert(flat.end(), list.begin(), list.end());
  }
  broadcast(flat, 0);
  lists.clear();
  for (auto next = flat.begin(); next != flat.end(); next += 1 + *next) lists.emplace_back(next + 1, next + 1 + *next);
}

void Shards::broadcast(Call& call, const Tensor& tensor, Index bytes) {
  for (Index done = 0; comm_ != nullptr && done < bytes; done += message_bytes()) {
    const Index count = std::min(message_bytes(), bytes - done);
    if (leads()) attempt([&] { call->download(bytes_of(tensor, done, count), bytes_of(outbox_, 0, count)); });
    communicate(count, [&] { comm_->broadcast({outbox(), static_cast<std::size_t>(count)}, 0); });
    if (!leads()) attempt([&] { call->upload(bytes_of(outbox_, 0, count), bytes_of(tensor, done, count), {}); });
  }
}

void Shards::sum(Call& call, const Tensor& tensor) {
  const DType part = real_part(tensor.dtype());
  const bool on_host = tensor.device().is_cpu();
  for (Index done = 0; comm_ != nullptr && done < tensor.bytes(); done += message_bytes()) {
    const Index count = std::min(message_bytes(), tensor.bytes() - done);
    const RawTensor own = bytes_of(tensor, done, count);
    const RawTensor host = on_host ? own : bytes_of(outbox_, 0, count);
    if (!on_host) attempt([&] { call->download(own, host); });
    communicate(count, [&] { comm_->sum(Tensor(host.data(), part, {count / size_of(part)})); });
    if (!on_host && leads()) attempt([&] { call->upload(host, own, {}); });
  }
}

void Shards::exchange(const Shape& sent_sizes, const Shape& received_sizes) {
  const std::size_t sent = std::reduce(sent_sizes.begin(), sent_sizes.end());
  const std::size_t received = std::reduce(received_sizes.begin(), received_sizes.end());
  communicate(static_cast<Index>(sent + received),
              [&] { comm_->exchange({outbox(), sent}, sent_sizes, {inbox(), received}, received_sizes); });
}

}  // namespace tenfold::stream
