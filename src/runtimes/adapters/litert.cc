#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/elements.h"
#include "base/text.h"
#include "runtimes/adapters/declared.h"
#include "runtimes/adapters/litert_api.h"

namespace kilter {
namespace {

using litert::attempt;
using litert::Layout;
using Handle = std::shared_ptr<void>;

struct Kernels {
  const char* mode;
  const char* description;
  bool delegates = false;
};

constexpr std::array<Kernels, 4> kLevels{{{"reference", "reference kernels"},
                                          {"builtin", "built-in kernels"},
                                          {"xnnpack", "XNNPACK", true},
                                          {"xnnpack", "XNNPACK", true}}};

struct Buffer {
  Handle handle;
  Tensor tensor;  // its memory
};

// In the order of the subgraph's inputs or outputs, which is the one that LiteRT calls by.
struct Buffers {
  void add(Buffer buffer) {
    handles.push_back(buffer.handle.get());
    items.push_back(std::move(buffer));
  }

  std::vector<Buffer> items;
  std::vector<void*> handles;
};

size_t position_of(int tensor, const std::vector<int>& tensors) {
  return std::ranges::find(tensors, tensor) - tensors.begin();
}

bool holds_only(const Tensor& tensor, uint8_t byte) {
  const auto* bytes = tensor.data<uint8_t>();
  return tensor.size() > 0 &&
         std::all_of(bytes, bytes + tensor.byte_size(), [&](uint8_t held) { return held == byte; });
}

class LiteRtModel final : public LoadedModel {
 public:
  explicit LiteRtModel(const LoadRequest& request)
      : api_(request.library),
        file_(tflite::read_model(request.model)),
        entry_index_(file_.entry_index(request.signature)),
        entry_(file_.entries[entry_index_]),
        graph_(file_.subgraphs[entry_.subgraph]),
        declared_(declared_in_tflite(file_, entry_, "LiteRT")),
        has_state_(file_.has_state()),
        kernels_(kLevels.at(request.level)),
        threads_(request.threads) {
    if (!std::ranges::is_permutation(entry_.inputs, graph_.inputs, {}, &tflite::Binding::tensor) ||
        !std::ranges::is_permutation(entry_.outputs, graph_.outputs, {}, &tflite::Binding::tensor)) {
      fail("the signature {} and its graph have different inputs or outputs", quote(entry_.key));
    }
    if (std::ranges::any_of(graph_.tensors, &tflite::TensorInfo::is_variable)) {
      fail("LiteRT's C API does not load models with variable tensors, as fused LSTM and RNN operators have");
    }
    const litert::EnvironmentOption cpu_only;
    environment_ = make("start", api_.destroy_environment, api_.create_environment, 1, &cpu_only);
    model_ = make("read the model", api_.destroy_model, api_.load_model, environment_.get(),
                  request.model.c_str());
    compile();
  }

  const Signature& signature() const override { return declared_.signature; }
  PortDetails details() const override { return declared_.details; }

  std::string description() const override {
    return fmt::format("CPU, {}{}{}", kernels_.description,
                       file_.entries.size() > 1 ? ", signature " + quote(entry_.key) : "",
                       has_state_ ? ", with variables" : "");
  }

  std::vector<Value> run(const Feed& feed) override {
    // A run gives an output's shape if that depends on data, and may have to be repeated with room for it.
    uint8_t filler = 0xA5;
    std::vector<bool> written(graph_.outputs.size());
    for (size_t runs = 0, runs_unwritten = 0;; ++runs) {
      prepare(feed);
      if (!run_over(filler, written) && runs <= written.size()) {
        written.assign(written.size(), false);
        continue;
      }
      const size_t missed = std::ranges::find(written, false) - written.begin();
      if (missed == written.size()) break;
      // The filler may have been the right answer, but two fillers cannot both be.
      if (++runs_unwritten == 2) refuse_dynamic("the output " + quote(output_name(missed)));
      filler = ~filler;
    }
    std::vector<Value> values;
    values.reserve(entry_.outputs.size());
    for (const tflite::Binding& output : entry_.outputs) {
      values.push_back({.tensor = outputs_.items[position_of(output.tensor, graph_.outputs)].tensor});
    }
    return values;
  }

  // XNNPACK sets itself up again for inputs at a new address, which can cost more than a copy.
  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    run(feeds[0]);
    const auto ready = std::make_shared<std::vector<Buffers>>();
    for (const Feed& feed : feeds) fill(ready->emplace_back(input_buffers(feed)), feed);
    const auto call = [this](Buffers& inputs) {
      if (invoke(inputs) != 0) attempt("run the model", [&] { return invoke(inputs); });
    };
    return {{"LiteRtRunCompiledModel", [call, ready](size_t feed) { call((*ready)[feed]); }},
            {"LiteRtRunCompiledModel (inputs copied in)", [this, call, feeds](size_t feed) {
               fill(inputs_, feeds[feed]);
               call(inputs_);
             }}};
  }

 private:
  template <class Create, class... Arguments>
  static Handle make(std::string_view action, void (*destroy)(void*), Create create, Arguments... arguments) {
    void* made = nullptr;
    attempt(action, [&] { return create(arguments..., &made); });
    return {made, destroy};
  }

  void compile() {
    const Handle options = make("make its options", api_.destroy_options, api_.create_options);
    attempt("use the CPU", [&] { return api_.set_accelerators(options.get(), litert::kCpu); });
    const std::string toml = fmt::format("num_threads = {}\nkernel_mode = \"{}\"\n", threads_, kernels_.mode);
    // Releases differ in the key that they look under.
    for (const char* key : {"cpu_options", "cpu_delegate", "xnnpack"}) {
      attempt("take its settings", [&] {
        void* settings = nullptr;
        const int status = api_.create_settings(key, strdup(toml.c_str()), std::free, &settings);
        return status != 0 ? status : api_.add_settings(options.get(), settings);
      });
    }
    compiled_ = make("load the model", api_.destroy_compiled, api_.compile, environment_.get(), model_.get(),
                     options.get());
    options_ = options;
    // Settings under a key that it does not know are ignored without a word.
    bool delegated = false;
    if (!kernels_.delegates && !graph_.operators.empty() &&
        api_.is_delegated(compiled_.get(), &delegated) == 0 && delegated) {
      fail("this release of LiteRT ignores the request for its {}; use level 3", kernels_.description);
    }
    shapes_.reset();
  }

  Buffer buffer_for(int tensor, const Shape& shape) const {
    const DType dtype = graph_.tensors[tensor].dtype;
    const litert::TensorType type(dtype, shape);
    Handle handle = make("make a buffer", api_.destroy_buffer, api_.create_buffer, environment_.get(),
                         litert::kHostMemory, &type, std::max<size_t>(byte_count(dtype, shape), 1));
    void* address = nullptr;
    attempt("make a buffer", [&] { return api_.buffer_address(handle.get(), &address); });
    return {handle, Tensor::view(dtype, shape, address, handle)};
  }

  const Tensor& fed_to(int tensor, const Feed& feed) const {
    return feed[std::ranges::find(entry_.inputs, tensor, &tflite::Binding::tensor) - entry_.inputs.begin()]
        .tensor;
  }

  Buffers input_buffers(const Feed& feed) const {
    Buffers buffers;
    for (const int tensor : graph_.inputs) buffers.add(buffer_for(tensor, fed_to(tensor, feed).shape()));
    return buffers;
  }

  void fill(Buffers& buffers, const Feed& feed) const {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      Tensor& memory = buffers.items[i].tensor;
      copy_elements(fed_to(graph_.inputs[i], feed), 0, memory, 0, memory.size());
    }
  }

  std::vector<Shape> output_shapes() const {
    std::vector<Layout> layouts(graph_.outputs.size());
    attempt("prepare the model", [&] {
      return api_.output_layouts(compiled_.get(), entry_index_, layouts.size(), layouts.data(), !shapes_);
    });
    std::vector<Shape> shapes(layouts.size());
    std::ranges::transform(layouts, shapes.begin(), &Layout::shape);
    return shapes;
  }

  // A tensor has one address, also if it is an input too, or two outputs.
  void make_outputs(const std::vector<Shape>& shapes) {
    Buffers buffers;
    for (const int tensor : graph_.outputs) {
      const size_t input = position_of(tensor, graph_.inputs);
      const size_t first = position_of(tensor, graph_.outputs);
      buffers.add(input < graph_.inputs.size()   ? inputs_.items[input]
                  : first < buffers.items.size() ? buffers.items[first]
                                                 : buffer_for(tensor, shapes[first]));
    }
    outputs_ = std::move(buffers);
  }

  void prepare(const Feed& feed) {
    const std::vector<Shape> shapes = checked_shapes(signature(), feed);
    // The C API has no call that resets variables.
    if (std::exchange(has_run_, true) && has_state_) compile();
    if (shapes != shapes_) {
      shapes_.reset();
      for (size_t i = 0; i < graph_.inputs.size(); ++i) {
        const Layout layout = Layout::of(fed_to(graph_.inputs[i], feed).shape());
        if (layout.rank == 0) continue;
        attempt("take the shape " + to_string(layout.shape()), [&] {
          return api_.resize_input(compiled_.get(), entry_index_, i, layout.sizes.data(), layout.rank);
        });
      }
      const std::vector<Shape> results = output_shapes();
      inputs_ = input_buffers(feed);
      make_outputs(results);
      shapes_ = shapes;
    }
    fill(inputs_, feed);
  }

  int invoke(Buffers& inputs) {
    return api_.run(compiled_.get(), entry_index_, inputs.handles.size(), inputs.handles.data(),
                    outputs_.handles.size(), outputs_.handles.data());
  }

  // LiteRT can report success and leave a buffer alone, so each is filled first to see that it was
  // `written`. Returns false if the outputs turned out to have other shapes, and were made anew.
  bool run_over(uint8_t filler, std::vector<bool>& written) {
    const auto is_input = [&](size_t i) { return std::ranges::count(graph_.inputs, graph_.outputs[i]) > 0; };
    for (size_t i = 0; i < written.size(); ++i) {
      Tensor& tensor = outputs_.items[i].tensor;
      if (!is_input(i)) std::memset(tensor.data(), filler, tensor.byte_size());
    }
    std::optional<Error> failure;
    try {
      attempt("run the model", [&] { return invoke(inputs_); });
    } catch (const Error& error) {
      failure = error;
    }
    const std::vector<Shape> shapes = output_shapes();
    if (!std::ranges::equal(shapes, outputs_.items, {}, {},
                            [](const Buffer& held) { return held.tensor.shape(); })) {
      make_outputs(shapes);
      return false;
    }
    if (failure &&
        std::string_view(failure->what()).find("custom allocation for output") != std::string_view::npos) {
      refuse_dynamic("an output");
    }
    if (failure) throw Error(*failure);
    for (size_t i = 0; i < written.size(); ++i) {
      written[i] = written[i] || is_input(i) || !holds_only(outputs_.items[i].tensor, filler);
    }
    return true;
  }

  const std::string& output_name(size_t position) const {
    return std::ranges::find(entry_.outputs, graph_.outputs[position], &tflite::Binding::tensor)->name;
  }

  [[noreturn]] static void refuse_dynamic(std::string_view output) {
    fail("the size of {} depends on the data, and LiteRT's C API cannot hand over such a tensor", output);
  }

  litert::Api api_;
  tflite::Model file_;
  size_t entry_index_;
  const tflite::Entry& entry_;
  const tflite::Subgraph& graph_;
  Declared declared_;
  bool has_state_;
  Kernels kernels_;
  int threads_;

  Handle environment_;
  Handle model_;
  Handle options_;
  Handle compiled_;
  bool has_run_ = false;
  std::optional<std::vector<Shape>> shapes_;  // of the feed that the buffers were made for
  Buffers inputs_;
  Buffers outputs_;
};

}  // namespace

constexpr Adapter kLiteRtAdapter{"litert", [](const Path& library) { return litert::Api(library).version; },
                                 [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
                                   return std::make_unique<LiteRtModel>(request);
                                 }};

}  // namespace kilter
