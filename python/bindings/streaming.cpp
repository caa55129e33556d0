// Readers and communicators whose work is done by Python objects.

#include <cerrno>
#include <memory>

#include "bindings.hpp"

namespace tenfold::python {
namespace {

nb::object view_of(std::span<const std::byte> bytes) {
  static char nothing = 0;
  char* data = bytes.empty() ? &nothing : reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data()));
  return nb::steal(PyMemoryView_FromMemory(data, std::ssize(bytes), PyBUF_WRITE));
}

/// Hands each buffer, as a memoryview, to the method of the same name.
class PythonCommunicator final : public Communicator {
 public:
  PythonCommunicator(nb::object engine, int shard, int shards)
      : engine_(std::move(engine)), shard_(shard), shards_(shards) {}

  int shard() const override { return shard_; }
  int shards() const override { return shards_; }

  void broadcast(std::span<std::byte> bytes, int from) override {
    const nb::gil_scoped_acquire gil;
    engine_.attr("broadcast")(view_of(bytes), from);
  }

  void sum(const Tensor& values) override {
    const nb::gil_scoped_acquire gil;
    const nb::object bytes =
        view_of({static_cast<std::byte*>(values.data()), static_cast<std::size_t>(values.bytes())});
    engine_.attr("sum")(bytes.attr("cast")(is_wide(values.dtype()) ? "d" : "f"));
  }

  void exchange(std::span<const std::byte> sent, const Shape& sent_sizes, std::span<std::byte> received,
                const Shape& received_sizes) override {
    const nb::gil_scoped_acquire gil;
    engine_.attr("exchange")(view_of(sent), sent_sizes, view_of(received), received_sizes);
  }

 private:
  nb::object engine_;
  int shard_;
  int shards_;
};

/// `read` takes a slice for each mode, and the tensor to fill. The Python object keeps it alive.
void make_reader(Reader* self, nb::handle read, const Shape& shape, std::string_view dtype, const Shape& memory_order,
                 const Shape& chunk, const Tensor& beside) {
  const auto call = [read](const std::vector<Range>& box, const Tensor& to) {
    const nb::gil_scoped_acquire gil;
    nb::list slices;
    for (const Range range : box) slices.append(nb::slice(range.start, range.start + range.count));
    try {
      read(nb::tuple(slices), Tensor(to));
    } catch (const nb::python_error& error) {
      // These can reach the other shards as what they are.
      const std::string message = nb::str(error.value()).c_str();
      if (error.matches(PyExc_OSError)) throw FileError(EIO, "the input cannot be read: " + message);
      if (error.matches(PyExc_MemoryError)) throw OutOfMemory("cpu", to.bytes());
      if (error.matches(PyExc_ValueError)) throw InvalidArgument(message);
      throw;
    }
  };
  new (self) Reader{shape, dtype_named(dtype), call, memory_order, chunk, beside.device()};
}

}  // namespace

void bind_streaming(nb::module_& module, nb::class_<Context>& context) {
  nb::class_<Reader>(module, "Reader").def("__init__", make_reader, nb::keep_alive<1, 2>());
  nb::class_<PythonCommunicator>(module, "Communicator").def(nb::init<nb::object, int, int>());
  nb::class_<Usage>(module, "Usage").def(nb::init<>()).def("figures", [](const Usage& usage) {
    return std::tuple(usage.reads, usage.peak_bytes, usage.spilled_bytes, usage.exchanged_bytes);
  });
  context.def_rw("memory_limit", &Context::memory_limit)
      .def(
          "report_to", [](Context& self, Usage& usage) { self.usage = &usage; }, nb::keep_alive<1, 2>())
      .def(
          "share_among",
          [](Context& self, PythonCommunicator& comm, std::optional<Index> mode) {
            self.comm = &comm;
            self.shard_mode = mode;
          },
          nb::arg(), nb::arg().none(), nb::keep_alive<1, 2>());
}

}  // namespace tenfold::python
