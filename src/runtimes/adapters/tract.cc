#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>

#include "base/shared_library.h"
#include "base/text.h"
#include "runtimes/adapters/declared.h"

namespace kilter {
namespace {

using Handle = std::shared_ptr<void>;

constexpr size_t kPlansKept = 3;

struct Type {
  DType dtype;
  int code;
  const char* name;
};

constexpr Type kInt64{DType::kInt64, 0x28, "i64"};
constexpr std::array<Type, 12> kTypes{{{DType::kBool, 0x01, "bool"},
                                       {DType::kUint8, 0x11, "u8"},
                                       {DType::kUint16, 0x12, "u16"},
                                       {DType::kUint32, 0x14, "u32"},
                                       {DType::kUint64, 0x18, "u64"},
                                       {DType::kInt8, 0x21, "i8"},
                                       {DType::kInt16, 0x22, "i16"},
                                       {DType::kInt32, 0x24, "i32"},
                                       kInt64,
                                       {DType::kFloat16, 0x32, "f16"},
                                       {DType::kFloat32, 0x34, "f32"},
                                       {DType::kFloat64, 0x38, "f64"}}};

const Type& tract_type(DType dtype) {
  const auto* found = std::ranges::find(kTypes, dtype, &Type::dtype);
  if (found == kTypes.end()) fail("tract takes no {}", name_of(dtype));
  return *found;
}

// Each minor release renames parts of the API.
std::string known_version(const SharedLibrary& library, const Path& path) {
  const char* (*version_of)() = library.symbol("tract_version");
  const std::string version = printable(version_of());
  if (!version.starts_with("0.23.")) {
    fail("{} is tract {}, and Kilter knows only the ABI of 0.23; try `pip install 'tract==0.23.*'`",
         path.string(), version);
  }
  return version;
}

// The first and last of a chain of causes: the node, and what is wrong with it.
std::string summary_of(std::string_view message) {
  constexpr size_t kLongest = 200;
  std::vector<std::string> causes;
  for (std::string_view line : split(message.substr(0, message.find("Stack backtrace:")), '\n')) {
    line = trim(line);
    if (line.empty() || line == "Caused by:") continue;
    if (const size_t colon = line.find(": "); colon < 3 && parse_integer(line.substr(0, colon)))
      line.remove_prefix(colon + 2);
    size_t length = std::min(line.size(), kLongest);
    while (length < line.size() && (line[length] & 0xC0) == 0x80) ++length;
    causes.push_back(fmt::format("{}{}", line.substr(0, length), length < line.size() ? "..." : ""));
  }
  if (causes.size() > 2) causes.erase(causes.begin() + 1, causes.end() - 1);
  return printable(fmt::to_string(fmt::join(causes, ": ")));
}

// The parts of tract.h that are used. A function that takes a handle's address consumes the handle.
struct Api {
  explicit Api(const Path& path) : library(path, "tract"), version(known_version(library, path)) {}

  void check(int status) const {
    if (status == 0) return;
    const char* message = last_error();
    fail("tract says: {}", summary_of(message != nullptr ? message : "it failed"));
  }

  template <class Create, class... Arguments>
  Handle make(int (*destroy)(void**), Create create, Arguments... arguments) const {
    void* made = nullptr;
    check(create(arguments..., &made));
    return {made, [destroy](void* held) { destroy(&held); }};
  }

  SharedLibrary library;
  std::string version;
  const char* (*last_error)() = library.symbol("tract_get_last_error");

  int (*create_onnx)(void**) = library.symbol("tract_onnx_create");
  int (*destroy_onnx)(void**) = library.symbol("tract_onnx_destroy");
  int (*load)(void* onnx, const char* path, const char* json,
              void**) = library.symbol("tract_onnx_load_with_options");
  int (*destroy_model)(void**) = library.symbol("tract_inference_model_destroy");
  int (*count_inputs)(void* model, size_t*) = library.symbol("tract_inference_model_input_count");
  int (*count_outputs)(void* model, size_t*) = library.symbol("tract_inference_model_output_count");
  int (*parse_fact)(void* model, const char* text, void**) = library.symbol("tract_inference_fact_parse");
  int (*destroy_fact)(void**) = library.symbol("tract_inference_fact_destroy");
  int (*set_input_fact)(void* model, size_t input,
                        void* fact) = library.symbol("tract_inference_model_set_input_fact");
  int (*into_typed)(void** model, void** typed) = library.symbol("tract_inference_model_into_model");
  int (*into_runnable)(void** typed, void** runnable) = library.symbol("tract_model_into_runnable");
  int (*destroy_runnable)(void**) = library.symbol("tract_runnable_release");

  int (*run)(void* runnable, void** inputs, void** outputs) = library.symbol("tract_runnable_run");
  int (*create_state)(void* runnable, void**) = library.symbol("tract_runnable_spawn_state");
  int (*destroy_state)(void**) = library.symbol("tract_state_destroy");
  int (*run_state)(void* state, void** inputs, void** outputs) = library.symbol("tract_state_run");

  int (*create_tensor)(int type, size_t rank, const int64_t* shape, const void* data,
                       void**) = library.symbol("tract_tensor_from_bytes");
  int (*convert_tensor)(void* tensor, int type, void**) = library.symbol("tract_tensor_convert_to");
  int (*read_tensor)(void* tensor, int* type, size_t* rank, const int64_t** shape,
                     const void** data) = library.symbol("tract_tensor_as_bytes");
  int (*destroy_tensor)(void**) = library.symbol("tract_tensor_destroy");
};

struct Inputs {
  Inputs(const Api& api, const Feed& feed) {
    // Rust wants an address even for no elements.
    static constexpr int64_t kNothing = 0;
    for (const Value& value : feed) {
      const Tensor& tensor = value.tensor;
      owners.push_back(api.make(api.destroy_tensor, api.create_tensor, tract_type(tensor.dtype()).code,
                                tensor.rank(), tensor.rank() > 0 ? tensor.shape().data() : &kNothing,
                                tensor.size() > 0 ? tensor.data<void>() : &kNothing));
      handles.push_back(owners.back().get());
    }
    handles.push_back(nullptr);
  }

  std::vector<Handle> owners;
  std::vector<void*> handles;
};

class TractModel final : public LoadedModel {
 public:
  explicit TractModel(const LoadRequest& request)
      : api_(request.library),
        path_(request.model),
        signature_(declared_in_onnx(request, "tract").signature) {
    std::vector<Shape> shapes;
    for (const Port& input : signature_.inputs) {
      tract_type(input.dtype);
      if (!input.dims || !std::ranges::all_of(*input.dims, &Dim::known)) continue;
      std::ranges::transform(*input.dims, std::back_inserter(shapes.emplace_back()), &Dim::size);
    }
    if (shapes.size() == signature_.inputs.size()) {
      plan_for(shapes);
    } else {
      parsed_ = parse();
    }
  }

  const Signature& signature() const override { return signature_; }
  std::string description() const override { return "CPU, optimised for each shape"; }
  std::optional<int> threads() const override { return 1; }

  // With a new state, since one that is reused carries a recurrent layer's memory into the next call.
  std::vector<Value> run(const Feed& feed) override {
    const Handle plan = plan_for(checked_shapes(signature_, feed));
    Inputs inputs(api_, feed);
    std::vector<void*> outputs(signature_.outputs.size());
    api_.check(api_.run(plan.get(), inputs.handles.data(), outputs.data()));
    std::vector<Handle> owners;
    owners.reserve(outputs.size());
    for (void* output : outputs)
      owners.emplace_back(output, [this](void* held) { api_.destroy_tensor(&held); });
    std::vector<Value> values;
    values.reserve(owners.size());
    for (const Port& port : signature_.outputs)
      values.push_back({.tensor = view_of(owners[values.size()], port)});
    return values;
  }

  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    const Handle plan = plan_for(checked_shapes(signature_, feeds[0]));
    const Handle state = api_.make(api_.destroy_state, api_.create_state, plan.get());
    const auto inputs = std::make_shared<std::vector<Inputs>>();
    for (const Feed& feed : feeds) inputs->emplace_back(api_, feed);
    std::vector<void*> outputs(signature_.outputs.size());
    return {{"tract_state_run", [this, plan, state, inputs, outputs](size_t feed) mutable {
               api_.check(api_.run_state(state.get(), (*inputs)[feed].handles.data(), outputs.data()));
               for (void*& output : outputs) api_.destroy_tensor(&output);
             }}};
  }

 private:
  using Parsed = std::unique_ptr<void, std::function<void(void*)>>;

  // The file's shapes for inner values have symbols in them, which would contradict the feed's numbers.
  Parsed parse() const {
    const Handle onnx = api_.make(api_.destroy_onnx, api_.create_onnx);
    void* made = nullptr;
    api_.check(api_.load(onnx.get(), path_.c_str(), R"({"ignore_value_info": true})", &made));
    Parsed model(made, [this](void* held) { api_.destroy_model(&held); });
    size_t inputs = 0;
    size_t outputs = 0;
    api_.check(api_.count_inputs(made, &inputs));
    api_.check(api_.count_outputs(made, &outputs));
    if (inputs != signature_.inputs.size() || outputs != signature_.outputs.size()) {
      fail("tract finds {} and {}, but the model declares {} and {}",
           count_of(static_cast<int64_t>(inputs), "input"), count_of(static_cast<int64_t>(outputs), "output"),
           signature_.inputs.size(), signature_.outputs.size());
    }
    return model;
  }

  Handle plan_for(const std::vector<Shape>& shapes) {
    for (const auto& [known, plan] : plans_) {
      if (known == shapes) return plan;
    }
    if (plans_.size() == kPlansKept) plans_.pop_front();
    Parsed model = parsed_ ? std::move(parsed_) : parse();
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::string text = fmt::format("{}{}{}", fmt::join(shapes[i], ","), shapes[i].empty() ? "" : ",",
                                           tract_type(signature_.inputs[i].dtype).name);
      const Handle fact = api_.make(api_.destroy_fact, api_.parse_fact, model.get(), text.c_str());
      api_.check(api_.set_input_fact(model.get(), i, fact.get()));
    }
    void* untyped = model.release();
    void* typed = nullptr;
    api_.check(api_.into_typed(&untyped, &typed));
    return plans_.emplace_back(shapes, api_.make(api_.destroy_runnable, api_.into_runnable, &typed)).second;
  }

  Tensor view_of(Handle tensor, const Port& port) const {
    int code = 0;
    size_t rank = 0;
    const int64_t* shape = nullptr;
    const void* data = nullptr;
    // Sizes have a type of their own in tract, which has no bytes to show.
    if (port.dtype == DType::kInt64)
      tensor = api_.make(api_.destroy_tensor, api_.convert_tensor, tensor.get(), kInt64.code);
    api_.check(api_.read_tensor(tensor.get(), &code, &rank, &shape, &data));
    const auto* type = std::ranges::find(kTypes, code, &Type::code);
    if (type == kTypes.end()) fail("tract gave {} a type that Kilter does not know", quote(port.name));
    return Tensor::view(type->dtype, Shape(shape, shape + rank), data, tensor);
  }

  Api api_;
  Path path_;
  Signature signature_;
  Parsed parsed_;  // until a plan uses it up
  std::deque<std::pair<std::vector<Shape>, Handle>> plans_;
};

}  // namespace

constexpr Adapter kTractAdapter{
    "tract", [](const Path& library) { return Api(library).version; },
    [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
      unsetenv("RUST_BACKTRACE");  // it would crowd a panic's message out of the report
      return std::make_unique<TractModel>(request);
    }};

}  // namespace kilter
