#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "runtimes/adapters/declared.h"

namespace kilter {
namespace {

using Handle = std::shared_ptr<void>;

constexpr std::array<std::pair<DType, int>, 13> kElementCodes{{{DType::kBool, 1},
                                                               {DType::kBfloat16, 2},
                                                               {DType::kFloat16, 3},
                                                               {DType::kFloat32, 4},
                                                               {DType::kFloat64, 5},
                                                               {DType::kInt8, 7},
                                                               {DType::kInt16, 8},
                                                               {DType::kInt32, 9},
                                                               {DType::kInt64, 10},
                                                               {DType::kUint8, 16},
                                                               {DType::kUint16, 17},
                                                               {DType::kUint32, 18},
                                                               {DType::kUint64, 19}}};

int element_code(DType dtype) {
  const auto* found = std::ranges::find(kElementCodes, dtype, &std::pair<DType, int>::first);
  if (found == kElementCodes.end()) fail("Kilter cannot hand OpenVINO a tensor of {}", name_of(dtype));
  return found->second;
}

struct Version {
  const char* build = nullptr;
  const char* description = nullptr;
};

struct Sizes {
  int64_t rank = 0;
  const int64_t* sizes = nullptr;
};

struct Range {
  int64_t least = 0;
  int64_t most = 0;
};

struct Ranges {
  Range rank;
  const Range* sizes = nullptr;
};

// Element types have been renumbered between years.
std::string known_version(const SharedLibrary& library, const Path& path) {
  int (*get_version)(Version*) = library.symbol("ov_get_openvino_version");
  void (*free_version)(Version*) = library.symbol("ov_version_free");
  Version found;
  if (get_version(&found) != 0) fail("{} does not tell its version", path.string());
  const std::string version = printable(split(found.build, '-')[0]);
  free_version(&found);
  if (!version.starts_with("2026.")) {
    fail("{} is OpenVINO {}, and Kilter knows only the ABI of 2026; try `pip install 'openvino==2026.*'`",
         path.string(), version);
  }
  return version;
}

// Without the lines that only say where in OpenVINO's source an exception passed.
std::string summary_of(std::string_view message) {
  constexpr size_t kMostLines = 4;
  std::vector<std::string_view> lines;
  for (std::string_view line : split(message, '\n')) {
    line = trim(line);
    const bool is_place =
        line.starts_with("Exception from ") || (line.starts_with("Check '") && line.ends_with(':'));
    if (!line.empty() && !is_place && lines.size() < kMostLines) lines.push_back(line);
  }
  return printable(lines.empty() ? std::string(trim(message)) : fmt::to_string(fmt::join(lines, " ")));
}

// The parts of openvino/c/ that are used.
struct Api {
  explicit Api(const Path& path) : library(path, "OpenVINO"), version(known_version(library, path)) {}

  void check(int status) const {
    if (status == 0) return;
    const char* message = last_error();
    fail("OpenVINO says: {}", message != nullptr ? summary_of(message) : fmt::format("status {}", status));
  }

  template <class Create, class... Arguments>
  Handle make(void (*destroy)(void*), Create create, Arguments... arguments) const {
    void* made = nullptr;
    check(create(arguments..., &made));
    return {made, destroy};
  }

  SharedLibrary library;
  std::string version;
  const char* (*last_error)() = library.symbol("ov_get_last_err_msg");
  void (*free_text)(void*) = library.symbol("ov_free");

  int (*create_core)(void**) = library.symbol("ov_core_create");
  void (*free_core)(void*) = library.symbol("ov_core_free");
  int (*read_model)(void* core, const char* path, const char* weights,
                    void**) = library.symbol("ov_core_read_model");
  void (*free_model)(void*) = library.symbol("ov_model_free");
  int (*reshape)(void* model, const char** names, const Ranges*,
                 size_t count) = library.symbol("ov_model_reshape");
  bool (*is_dynamic)(void* model) = library.symbol("ov_model_is_dynamic");
  int (*compile)(void* core, void* model, const char* device, size_t word_count, void**,
                 ...) = library.symbol("ov_core_compile_model");
  void (*free_compiled)(void*) = library.symbol("ov_compiled_model_free");
  int (*get_property)(void* compiled, const char* key,
                      void** text) = library.symbol("ov_compiled_model_get_property");
  int (*count_inputs)(void* compiled, size_t*) = library.symbol("ov_compiled_model_inputs_size");
  int (*find_input)(void* compiled, const char* name,
                    void**) = library.symbol("ov_compiled_model_input_by_name");
  int (*find_output)(void* compiled, const char* name,
                     void**) = library.symbol("ov_compiled_model_output_by_name");
  void (*free_port)(void*) = library.symbol("ov_output_const_port_free");

  int (*create_request)(void* compiled, void**) = library.symbol("ov_compiled_model_create_infer_request");
  void (*free_request)(void*) = library.symbol("ov_infer_request_free");
  int (*set_tensor)(void* request, void* port,
                    void* tensor) = library.symbol("ov_infer_request_set_tensor_by_const_port");
  int (*get_tensor)(void* request, void* port,
                    void**) = library.symbol("ov_infer_request_get_tensor_by_const_port");
  int (*infer)(void* request) = library.symbol("ov_infer_request_infer");

  int (*create_tensor)(int type, Sizes, void**) = library.symbol("ov_tensor_create");
  int (*tensor_type)(void* tensor, int*) = library.symbol("ov_tensor_get_element_type");
  int (*tensor_shape)(void* tensor, Sizes*) = library.symbol("ov_tensor_get_shape");
  int (*count_elements)(void* tensor, size_t*) = library.symbol("ov_tensor_get_size");
  int (*free_shape)(Sizes*) = library.symbol("ov_shape_free");
  int (*tensor_data)(void* tensor, void**) = library.symbol("ov_tensor_data");
  void (*free_tensor)(void*) = library.symbol("ov_tensor_free");
};

Declared declared_in(const LoadRequest& request) {
  if (!tflite::is_tflite_file(request.model)) return declared_in_onnx(request, "OpenVINO");
  const tflite::Model model = tflite::read_model(request.model);
  const tflite::Entry& entry = model.entry(request.signature);
  if (entry.subgraph != 0) fail("OpenVINO reads only a model's first signature, not {}", quote(entry.key));
  if (extension_of(request.model) != ".tflite")
    fail("OpenVINO reads this format only from a file whose name ends in .tflite");
  return declared_in_tflite(model, entry, "OpenVINO");
}

struct Located {
  std::string name;  // the one that OpenVINO knows it by
  Handle port;       // null if it has no such input or output
};

class OpenVinoModel final : public LoadedModel {
 public:
  explicit OpenVinoModel(const LoadRequest& request)
      : api_(request.library), declared_(declared_in(request)) {
    core_ = api_.make(api_.free_core, api_.create_core);
    const Handle model =
        api_.make(api_.free_model, api_.read_model, core_.get(), request.model.c_str(), nullptr);
    // Unasked, it computes in bfloat16 where the CPU can, and quantises some activations.
    const auto compile = [&](void** compiled) {
      return api_.compile(core_.get(), model.get(), "CPU", 14, compiled,                     //
                          "PERFORMANCE_HINT", "LATENCY", "NUM_STREAMS", "1",                 //
                          "INFERENCE_NUM_THREADS", std::to_string(request.threads).c_str(),  //
                          "ENABLE_HYPER_THREADING", "YES", "ENABLE_CPU_PINNING", "NO",       //
                          "EXECUTION_MODE_HINT", "ACCURACY", "INFERENCE_PRECISION_HINT", "f32");
    };
    compiled_ = api_.make(api_.free_compiled, compile);
    if (const std::string precision = property("INFERENCE_PRECISION_HINT"); precision != "f32") {
      fail("OpenVINO would compute in {}, although it was asked for f32", quote(precision));
    }
    request_ = api_.make(api_.free_request, api_.create_request, compiled_.get());
    find_ports();
    if (api_.is_dynamic(model.get()) && !has_branches(request.model)) model_ = model;
  }

  const Signature& signature() const override { return declared_.signature; }
  PortDetails details() const override { return declared_.details; }
  std::string description() const override { return "CPU, computing in float32"; }

  // No more than it has cores for.
  std::optional<int> threads() const override {
    return std::max<int64_t>(parse_integer(property("INFERENCE_NUM_THREADS")).value_or(1), 1);
  }

  std::vector<Value> run(const Feed& feed) override {
    validate(checked_shapes(signature(), feed));
    bind(copies_of(feed));
    api_.check(api_.infer(request_.get()));
    std::vector<Value> values;
    values.reserve(outputs_.size());
    for (const Located& output : outputs_) {
      values.push_back({.tensor = view_of(api_.make(api_.free_tensor, api_.get_tensor, request_.get(),
                                                    output.port.get()))});
    }
    return values;
  }

  // Handing it another tensor costs more than copying a small one.
  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    run(feeds[0]);
    const auto ready = std::make_shared<std::vector<std::vector<Handle>>>();
    for (const Feed& feed : feeds) ready->push_back(copies_of(feed));
    const std::vector<Handle> fixed = copies_of(feeds[0]);
    std::vector<Tensor> memory;
    memory.reserve(fixed.size());
    for (const Handle& tensor : fixed) memory.push_back(view_of(tensor));
    const auto is_fixed = std::make_shared<bool>(false);

    const auto in_place = [this, ready, is_fixed](size_t feed) {
      bind((*ready)[feed]);
      *is_fixed = false;
      api_.check(api_.infer(request_.get()));
    };
    const auto copied = [this, feeds, fixed, memory, is_fixed](size_t feed) mutable {
      if (!std::exchange(*is_fixed, true)) bind(fixed);
      for (size_t i = 0; i < memory.size(); ++i)
        copy_elements(feeds[feed][i].tensor, 0, memory[i], 0, memory[i].size());
      api_.check(api_.infer(request_.get()));
    };
    return {{"ov_infer_request_infer", in_place}, {"ov_infer_request_infer (inputs copied in)", copied}};
  }

 private:
  std::string property(const char* key) const {
    return static_cast<const char*>(api_.make(api_.free_text, api_.get_property, compiled_.get(), key).get());
  }

  // A .tflite tensor may be known by either of its names.
  Located port_named(int (*find)(void*, const char*, void**), const Port& port,
                     const PortDetail& detail) const {
    for (const std::string& name : {port.name, detail.other_name}) {
      void* found = nullptr;
      if (!name.empty() && find(compiled_.get(), name.c_str(), &found) == 0)
        return {name, {found, api_.free_port}};
    }
    return {};
  }

  // By name, since it drops the inputs that nothing reads.
  void find_ports() {
    const auto& [signature, details] = declared_;
    declared_.details.inputs.resize(signature.inputs.size());
    declared_.details.outputs.resize(signature.outputs.size());
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      inputs_.push_back(port_named(api_.find_input, signature.inputs[i], details.inputs[i]));
    }
    size_t wanted = 0;
    api_.check(api_.count_inputs(compiled_.get(), &wanted));
    if (wanted != inputs_.size() - std::ranges::count(inputs_, nullptr, &Located::port)) {
      fail("OpenVINO takes {}, which are not those that the model names",
           count_of(static_cast<int64_t>(wanted), "input"));
    }
    for (size_t i = 0; i < signature.outputs.size(); ++i) {
      outputs_.push_back(port_named(api_.find_output, signature.outputs[i], details.outputs[i]));
      if (!outputs_.back().port) fail("OpenVINO has no output {}", quote(signature.outputs[i].name));
    }
  }

  // Compiled for dynamic shapes, a Reshape that cannot take its input gives no error, and leaves its
  // output unset. OpenVINO's rules for static shapes do see it, but would also object to a branch not taken.
  void validate(const std::vector<Shape>& shapes) {
    if (!model_ || shapes == valid_shapes_) return;
    std::vector<std::vector<Range>> sizes(shapes.size());
    std::vector<const char*> names;
    std::vector<Ranges> ranges;
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (!inputs_[i].port || shapes[i].empty()) continue;
      for (const int64_t size : shapes[i]) sizes[i].push_back({size, size});
      names.push_back(inputs_[i].name.c_str());
      ranges.push_back({{std::ssize(shapes[i]), std::ssize(shapes[i])}, sizes[i].data()});
    }
    if (!names.empty()) api_.check(api_.reshape(model_.get(), names.data(), ranges.data(), names.size()));
    valid_shapes_ = shapes;
  }

  std::vector<Handle> copies_of(const Feed& feed) const {
    std::vector<Handle> copies;
    for (const Value& value : feed) {
      const Tensor& tensor = value.tensor;
      copies.push_back(api_.make(api_.free_tensor, api_.create_tensor, element_code(tensor.dtype()),
                                 Sizes{std::ssize(tensor.shape()), tensor.shape().data()}));
      Tensor memory = view_of(copies.back());
      copy_elements(tensor, 0, memory, 0, memory.size());
    }
    return copies;
  }

  void bind(const std::vector<Handle>& tensors) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].port)
        api_.check(api_.set_tensor(request_.get(), inputs_[i].port.get(), tensors[i].get()));
    }
  }

  Tensor view_of(const Handle& tensor) const {
    int code = 0;
    api_.check(api_.tensor_type(tensor.get(), &code));
    const auto* type = std::ranges::find(kElementCodes, code, &std::pair<DType, int>::second);
    if (type == kElementCodes.end())
      fail("OpenVINO gave an output of a type that Kilter cannot take from it");
    Sizes sizes;
    size_t count = 0;
    api_.check(api_.count_elements(tensor.get(), &count));
    // It reports an error for the shape of a scalar.
    if (const int status = api_.tensor_shape(tensor.get(), &sizes); count != 1) api_.check(status);
    const Shape shape(sizes.sizes, sizes.sizes + sizes.rank);
    api_.free_shape(&sizes);
    void* data = nullptr;
    if (count > 0) api_.check(api_.tensor_data(tensor.get(), &data));
    return Tensor::view(type->first, shape, data, tensor);
  }

  Api api_;
  Declared declared_;
  Handle core_;
  Handle compiled_;
  Handle request_;
  Handle model_;  // if it is to validate shapes
  std::vector<Shape> valid_shapes_;
  std::vector<Located> inputs_;
  std::vector<Located> outputs_;
};

}  // namespace

constexpr Adapter kOpenVinoAdapter{"openvino", [](const Path& library) { return Api(library).version; },
                                   [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
                                     return std::make_unique<OpenVinoModel>(request);
                                   }};

}  // namespace kilter
