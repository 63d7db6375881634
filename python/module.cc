#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <mutex>

#include "kilter/program.h"

namespace kilter {
namespace {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

// A Session serves one thread at a time, so each call borrows one.
class SessionPool {
 public:
  SessionPool(Program program, int threads) : program_(std::move(program)), threads_(threads) {
    idle_.emplace_back(program_, threads_);
  }

  const Signature& signature() const { return program_.signature(); }

  std::vector<Value> run(std::span<const Tensor> inputs) {
    Session session = borrow();
    const std::span<const Value> borrowed = session.run(inputs);
    std::vector<Value> outputs(borrowed.begin(), borrowed.end());
    for (Value& output : outputs) output.tensor = output.tensor.clone();
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(session));
    return outputs;
  }

 private:
  Session borrow() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return Session(program_, threads_);
    Session session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }

  Program program_;
  int threads_;
  std::mutex mutex_;
  std::vector<Session> idle_;
};

nb::object to_numpy(const Tensor& tensor) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (tensor.dtype() == DType::kString) {
    const std::span<const std::string> texts = tensor.values<std::string>();
    return numpy.attr("array")(std::vector(texts.begin(), texts.end()), "O").attr("reshape")(tensor.shape());
  }
  nb::object array = numpy.attr("empty")(tensor.shape(), name_of(tensor.dtype()));
  if (tensor.size() > 0)
    std::memcpy(nb::cast<nb::ndarray<>>(array).data(), tensor.data(), tensor.byte_size());
  return array;
}

// The caller has checked each array's type against its input, and keeps the arrays alive.
nb::list run(SessionPool& pool, const nb::list& arrays) {
  std::vector<Tensor> inputs;
  for (const Port& port : pool.signature().inputs) {
    const nb::object item = arrays[inputs.size()];
    if (port.dtype == DType::kString) {
      const auto texts = nb::cast<std::vector<std::string>>(item.attr("ravel")().attr("tolist")());
      inputs.push_back(Tensor::of(nb::cast<Shape>(item.attr("shape")), texts));
    } else {
      const auto array = nb::cast<Array>(item, /*convert=*/false);
      inputs.push_back(
          Tensor::view(port.dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data()));
    }
  }
  std::vector<Value> outputs;
  {
    const nb::gil_scoped_release unlocked;
    outputs = pool.run(inputs);
  }
  nb::list results;
  for (const Value& output : outputs) {
    results.append(nb::make_tuple(to_numpy(output.tensor),
                                  output.kind == ValueKind::kMaps ? to_numpy(output.keys) : nb::none()));
  }
  return results;
}

nb::object shape_of(const Port& port) {
  if (!port.dims) return nb::none();
  nb::list shape;
  for (const Dim& dim : *port.dims) {
    if (dim.known()) {
      shape.append(dim.size);
    } else {
      shape.append(dim.symbol.empty() ? nb::none() : nb::cast(dim.symbol));
    }
  }
  return shape;
}

void define(nb::module_& module) {
  module.attr("version") = version();
  const nb::exception<Error> error(module, "Error");

  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_prop_ro("dtype", [](const Port& port) { return name_of(port.dtype); })
      .def_prop_ro("is_maps", [](const Port& port) { return port.kind == ValueKind::kMaps; })
      .def_prop_ro("shape", shape_of);

  nb::class_<SessionPool>(module, "SessionPool")
      .def("__init__",
           [](SessionPool* self, const nb::bytes& model, int threads, int level, const std::string& device,
              bool fallback) {
             const std::string_view bytes(model.c_str(), model.size());
             const nb::gil_scoped_release unlocked;
             new (self) SessionPool(Program::from_bytes(bytes, {level, device, fallback}), threads);
           })
      .def("__init__",
           [](SessionPool* self, const std::filesystem::path& model, int threads, int level,
              const std::string& device, bool fallback) {
             const nb::gil_scoped_release unlocked;
             new (self) SessionPool(Program::from_file(model, {level, device, fallback}), threads);
           })
      .def_prop_ro("inputs", [](const SessionPool& pool) { return pool.signature().inputs; })
      .def_prop_ro("outputs", [](const SessionPool& pool) { return pool.signature().outputs; })
      .def_prop_ro("metadata", [](const SessionPool& pool) { return pool.signature().metadata; })
      .def("run", run);
}

}  // namespace
}  // namespace kilter

NB_MODULE(_engine, module) { kilter::define(module); }
