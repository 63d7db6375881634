#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "ort/ort_api.h"
#include "runtimes/worker/adapter.h"

namespace kilter {
namespace {

using namespace ort;

constexpr std::array<std::pair<GraphOptimizationLevel, const char*>, 4> kLevels{
    {{ORT_DISABLE_ALL, "no"},
     {ORT_ENABLE_BASIC, "basic"},
     {ORT_ENABLE_EXTENDED, "extended"},
     {ORT_ENABLE_ALL, "all"}}};

// An empty optional is an input that is left out.
struct Inputs {
  Inputs(const std::vector<Port>& ports, const Feed& feed) : values(feed.size()) {
    for (size_t i = 0; i < feed.size(); ++i) {
      if (feed[i].kind == ValueKind::kNone) continue;
      values.data()[names.size()] = to_ort(feed[i]).release();
      names.push_back(ports[i].name.c_str());
    }
  }

  std::vector<const char*> names;
  Values values;
};

class OrtSessionModel final : public LoadedModel {
 public:
  explicit OrtSessionModel(const LoadRequest& request) : level_(request.level) {
    const auto options = make(api->ReleaseSessionOptions, api->CreateSessionOptions);
    check(api->SetIntraOpNumThreads(options.get(), request.threads));
    check(api->SetInterOpNumThreads(options.get(), 1));
    check(api->SetSessionGraphOptimizationLevel(options.get(), kLevels.at(level_).first));
    session_.reset(
        get<OrtSession*>(api->CreateSession, environment_.get(), request.model.c_str(), options.get()));

    signature_.inputs = read_inputs(session_.get());
    signature_.outputs = read_outputs(session_.get());
    signature_.metadata = read_metadata(session_.get());
    signature_.initializers = read_stored_inputs(session_.get());
    for (const std::string& name : request.fed_initializers) feed_initializer(name);
    for (const Port& port : signature_.outputs) output_names_.push_back(port.name.c_str());
  }

  const Signature& signature() const override { return signature_; }

  std::string description() const override {
    return fmt::format("CPUExecutionProvider, {} optimisations", kLevels.at(level_).second);
  }

  std::vector<Value> run(const Feed& feed) override {
    Inputs inputs(signature_.inputs, feed);
    Values outputs(output_names_.size());
    call(inputs, outputs);
    std::vector<Value> values;
    values.reserve(signature_.outputs.size());
    for (const Port& port : signature_.outputs) {
      values.push_back(copy_value(outputs.data()[values.size()], port));
    }
    return values;
  }

  // Run writes into outputs that it is handed, so those of the first call stay bound for the rest.
  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    const auto inputs = std::make_shared<std::vector<Inputs>>();
    for (const Feed& feed : feeds) inputs->emplace_back(signature_.inputs, feed);
    const auto outputs = std::make_shared<Values>(output_names_.size());
    const std::vector<Value> first = run(feeds[0]);
    std::vector<size_t> unbound;
    for (size_t i = 0; i < output_names_.size(); ++i) {
      if (!keeps_its_shape(signature_.outputs[i], first[i].tensor.shape(), feeds[0])) unbound.push_back(i);
    }
    const auto invoke = [this, inputs, outputs, unbound](size_t feed) {
      for (const size_t index : unbound) outputs->release(index);
      call((*inputs)[feed], *outputs);
    };
    return {{unbound.empty() ? "Run (bound outputs)" : "Run", invoke}};
  }

 private:
  void feed_initializer(const std::string& name) {
    const auto stored = std::ranges::find(signature_.initializers, name, &Port::name);
    if (stored == signature_.initializers.end()) {
      fail("ONNX Runtime keeps the stored value of {}, as it does before IR version 4; leave out that array",
           quote(name));
    }
    signature_.inputs.push_back(*stored);
    signature_.initializers.erase(stored);
  }

  // Whether the inputs' shapes, and not their values, decide the output's. Converters often leave the
  // batch unnamed, so an unnamed size is judged by whether it is the number of rows.
  bool keeps_its_shape(const Port& output, const Shape& seen, const Feed& feed) const {
    if (output.optional || !output.dims || output.dims->size() != seen.size()) return false;
    for (size_t axis = 0; axis < seen.size(); ++axis) {
      const Dim& dim = (*output.dims)[axis];
      // onnxmltools declares one label, whatever the batch.
      if (dim.known() && dim.size != seen[axis]) return false;
      const auto has_it = [&](const Port& input) {
        return input.dims && std::ranges::count(*input.dims, dim) > 0;
      };
      const bool is_batch = axis == 0 && are_rows(feed) && row_count(feed) == seen[0];
      if (!dim.known() && !(dim.symbol.empty() ? is_batch : std::ranges::any_of(signature_.inputs, has_it))) {
        return false;
      }
    }
    return true;
  }

  void call(Inputs& inputs, Values& outputs) {
    check(api->Run(session_.get(), nullptr, inputs.names.data(), inputs.values.data(), inputs.names.size(),
                   output_names_.data(), output_names_.size(), outputs.data()));
  }

  int level_;
  Owned<OrtEnv> environment_ = make_environment(ORT_LOGGING_LEVEL_ERROR);
  Owned<OrtSession> session_{nullptr, api->ReleaseSession};
  Signature signature_;
  std::vector<const char*> output_names_;
};

}  // namespace

constexpr Adapter kOrtAdapter{"ort", open_library,
                              [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
                                return std::make_unique<OrtSessionModel>(request);
                              }};

}  // namespace kilter
