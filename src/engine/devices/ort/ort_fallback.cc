#include "engine/devices/ort/ort_fallback.h"

#include "ort/ort_api.h"

namespace kilter::engine {
namespace {

using namespace ort;

// Only the rank is kept. The sizes that ONNX Runtime infers for its own operators are not always those
// that they give, and later steps would be planned on them.
ValueType promised_type(const Port& port) {
  ValueType type = ValueType::of(port);
  if (type.dims) type.dims = Dims(type.dims->size());
  return type;
}

// An ONNX Runtime session may be run by several threads at once.
class RegionOp final : public Op {
 public:
  explicit RegionOp(const std::string& model) {
    const auto options = make(api->ReleaseSessionOptions, api->CreateSessionOptions);
    // With one thread it starts no pool, which would spin beside the engine's.
    check(api->SetIntraOpNumThreads(options.get(), 1));
    check(api->SetInterOpNumThreads(options.get(), 1));
    check(api->SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
    check(api->DisableCpuMemArena(options.get()));
    check(api->SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
    check(api->RunOptionsSetRunLogSeverityLevel(run_options_.get(), ORT_LOGGING_LEVEL_FATAL));
    session_.reset(get<OrtSession*>(api->CreateSessionFromArray, environment_.get(), model.data(),
                                    model.size(), options.get()));
    inputs_ = read_inputs(session_.get());
    outputs_ = read_outputs(session_.get());
    for (const Port& port : outputs_) output_names_.push_back(port.name.c_str());
  }

  // What it holds may be random, and two regions that read the same values are not the same.
  Traits traits() const override { return {.makes_outputs = true, .takes_containers = true, .random = true}; }

  void infer(Inference& node) const override {
    if (node.inputs.size() != inputs_.size() || node.outputs.size() != outputs_.size())
      fail("ONNX Runtime finds other inputs or outputs in it than the engine does");
    std::ranges::transform(outputs_, node.outputs.begin(), promised_type);
  }

  void run(const Call& call) const override {
    std::vector<const char*> names;
    Values inputs(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      // The C API cannot make an empty optional, but takes an input that is left out for one.
      if (call.inputs[i]->kind == ValueKind::kNone) continue;
      inputs.data()[names.size()] = to_ort(*call.inputs[i]).release();
      names.push_back(inputs_[i].name.c_str());
    }
    Values outputs(outputs_.size());
    check(api->Run(session_.get(), run_options_.get(), names.data(), inputs.data(), names.size(),
                   output_names_.data(), output_names_.size(), outputs.data()));
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (call.wants(i)) *call.outputs[i] = copy_value(outputs.data()[i], outputs_[i]);
    }
  }

 private:
  Owned<OrtEnv> environment_ = make_environment(ORT_LOGGING_LEVEL_FATAL);
  Owned<OrtRunOptions> run_options_ = make(api->ReleaseRunOptions, api->CreateRunOptions);
  Owned<OrtSession> session_{nullptr, api->ReleaseSession};
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<const char*> output_names_;
};

std::string why_unusable(const Path& library) {
  if (!library.empty()) {
    try {
      open_library(library);
      return "";
    } catch (const Error& error) {
      return fmt::format("the fallback is unusable ({}); to get one: pip install onnxruntime", error.what());
    }
  }
  for (const char* name : {"libonnxruntime.so", "libonnxruntime.so.1"}) {
    if (can_load(name)) return why_unusable(name);
  }
  return "ONNX Runtime could take over, but is not installed; add it with: pip install onnxruntime";
}

}  // namespace

std::string OrtFallback::absence() const {
  if (!absence_) absence_ = why_unusable(library_);
  return *absence_;
}

std::shared_ptr<const Op> OrtFallback::compile(const std::string& model) const {
  if (const std::string why = absence(); !why.empty()) fail("{}", why);
  return std::make_shared<const RegionOp>(model);
}

}  // namespace kilter::engine
