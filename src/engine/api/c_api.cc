#include <deque>

#include "base/fail.h"
#include "base/text.h"
#include "kilter/kilter.h"
#include "kilter/program.h"

namespace kilter {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";

kilter_status failed(kilter_status status, const char* message) noexcept {
  try {
    last_error = last_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "there is not enough memory to say what went wrong";
  }
  return status;
}

kilter_status guarded(const auto& work) noexcept {
  try {
    work();
    return KILTER_OK;
  } catch (const Error& error) {
    return failed(KILTER_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return failed(KILTER_OUT_OF_MEMORY, "there is not enough memory");
  } catch (const std::exception& error) {
    return failed(KILTER_INTERNAL_ERROR, error.what());
  } catch (...) {
    return failed(KILTER_INTERNAL_ERROR, "an exception of an unknown type was thrown");
  }
}

template <class T>
T* not_null(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("the argument {} is null", name);
  return pointer;
}

CompileOptions read_options(const kilter_options* given) {
  CompileOptions options;
  if (given == nullptr) return options;
  if (given->size != sizeof(kilter_options))
    fail("the options are not of this version; start from KILTER_DEFAULT_OPTIONS");
  options.level = given->level;
  options.fallback = given->fallback != 0;
  if (given->device != nullptr) options.device = given->device;
  if (given->fallback_library != nullptr) options.fallback_library = given->fallback_library;
  if (given->data_folder != nullptr) options.data_folder = given->data_folder;
  for (const char* const* name = given->fed_initializers; name != nullptr && *name != nullptr; ++name)
    options.fed_initializers.emplace_back(*name);
  return options;
}

// A kilter_port with what it points to.
struct PortView {
  explicit PortView(const Port& source) : type(type_of(source)) {
    for (const Dim& dim : source.dims.value_or(Dims())) shape.push_back(dim.known() ? dim.size : -1);
    port = {source.name.c_str(), type.c_str(), static_cast<int32_t>(source.dtype),
            source.dims ? static_cast<int32_t>(shape.size()) : -1, shape.data()};
  }
  PortView(const PortView&) = delete;
  PortView& operator=(const PortView&) = delete;

  std::string type;
  Shape shape;
  kilter_port port{};
};

const kilter_port* port_at(const std::deque<PortView>& views, size_t index) {
  return index < views.size() ? &views[index].port : nullptr;
}

// It keeps `tensor` where it can, so that a call with the last one's shapes allocates nothing.
void read_tensor(const kilter_tensor& given, Tensor& tensor) {
  const DType dtype = dtype_from_onnx(given.dtype);
  if (given.rank > 0 && given.shape == nullptr) fail("its shape is null");
  const std::span shape(given.shape, given.rank);
  if (dtype != tensor.dtype() || !std::ranges::equal(shape, tensor.shape())) {
    tensor = Tensor::view(dtype, Shape(shape.begin(), shape.end()), nullptr);
  }
  const bool is_text = dtype == DType::kString;
  const size_t needed = is_text ? tensor.size() * sizeof(kilter_string) : tensor.byte_size();
  if (given.byte_size != needed) {
    fail("{}{} takes {} bytes, but its byte_size is {}", name_of(dtype), to_string(tensor.shape()), needed,
         given.byte_size);
  }
  if (needed > 0 && given.data == nullptr) fail("its data is null");
  const size_t alignment = std::clamp(bits_of(dtype) / (dtype == DType::kComplex64 ? 16 : 8), 1, 8);
  if (reinterpret_cast<uintptr_t>(given.data) % alignment != 0)
    fail("its data is not aligned to {} bytes", alignment);
  if (!is_text) return tensor.rebind(given.data);
  tensor = Tensor(dtype, tensor.shape());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const kilter_string& text = static_cast<const kilter_string*>(given.data)[i];
    if (text.size > 0 && text.data == nullptr) fail("its string {} is null", i);
    tensor.data<std::string>()[i] = std::string_view(text.data, text.size);
  }
}

kilter_tensor view_of(const Tensor& tensor, std::vector<kilter_string>& texts) {
  kilter_tensor view{static_cast<int32_t>(tensor.dtype()), tensor.rank(), tensor.shape().data(),
                     tensor.data(), tensor.byte_size()};
  if (tensor.dtype() != DType::kString) return view;
  texts.clear();
  for (const std::string& text : tensor.values<std::string>()) texts.push_back({text.c_str(), text.size()});
  view.data = texts.data();
  view.byte_size = texts.size() * sizeof(kilter_string);
  return view;
}

}  // namespace
}  // namespace kilter

using namespace kilter;

struct kilter_program {
  explicit kilter_program(Program compiled) : program(std::move(compiled)) {
    for (const Port& port : program.signature().inputs) inputs.emplace_back(port);
    for (const Port& port : program.signature().outputs) outputs.emplace_back(port);
    for (const FallbackRegion& region : program.fallback_regions()) {
      for (const LackingNode& node : region) fallback_operators.push_back(node.type.c_str());
    }
  }

  Program program;
  std::deque<PortView> inputs;
  std::deque<PortView> outputs;
  std::vector<const char*> fallback_operators;
};

struct kilter_session {
  struct Extras {
    kilter_tensor keys{};
    std::vector<kilter_string> key_texts;
    std::vector<kilter_string> texts;
  };

  kilter_session(const Program& compiled, int threads)
      : program(compiled),
        session(compiled, threads),
        inputs(program.signature().inputs.size()),
        outputs(program.signature().outputs.size()),
        extras(outputs.size()) {}

  void run(const kilter_tensor* given, size_t count) {
    const Signature& signature = program.signature();
    if (count != inputs.size())
      fail("the model takes {}, but got {}", count_of(std::ssize(inputs), "input"), count);
    // The last run's strings may have become its outputs, and now be these inputs.
    std::vector<Tensor> last_texts;
    for (size_t i = 0; i < count; ++i) {
      if (inputs[i].dtype() == DType::kString) last_texts.push_back(inputs[i]);
      with_context([&] { return "the input " + quote(signature.inputs[i].name); },
                   [&] { read_tensor(not_null(given, "inputs")[i], inputs[i]); });
    }
    for (Extras& extra : extras) extra.keys = {};
    const std::span<const Value> values = session.run(inputs);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].kind == ValueKind::kSequence || values[i].kind == ValueKind::kNone) {
        fail("the output {} is {}, which only the C++ interface can give", quote(signature.outputs[i].name),
             values[i].kind == ValueKind::kNone ? "an empty optional" : "a sequence");
      }
      outputs[i] = view_of(values[i].tensor, extras[i].texts);
      if (values[i].kind != ValueKind::kTensor) extras[i].keys = view_of(values[i].keys, extras[i].key_texts);
    }
  }

  Program program;
  Session session;
  std::vector<Tensor> inputs;
  std::vector<kilter_tensor> outputs;
  std::vector<Extras> extras;  // for each output
};

const char* kilter_version() { return KILTER_VERSION; }
const char* kilter_last_error() { return last_error; }

kilter_status kilter_program_from_file(const char* path, const kilter_options* options,
                                       kilter_program** program) {
  return guarded([&] {
    *not_null(program, "program") = nullptr;
    *program = new kilter_program(Program::from_file(not_null(path, "path"), read_options(options)));
  });
}

kilter_status kilter_program_from_bytes(const void* bytes, size_t size, const kilter_options* options,
                                        kilter_program** program) {
  return guarded([&] {
    *not_null(program, "program") = nullptr;
    const std::string_view model(static_cast<const char*>(not_null(bytes, "bytes")), size);
    *program = new kilter_program(Program::from_bytes(model, read_options(options)));
  });
}

void kilter_program_free(kilter_program* program) { delete program; }

size_t kilter_program_input_count(const kilter_program* program) {
  return program == nullptr ? 0 : program->inputs.size();
}

size_t kilter_program_output_count(const kilter_program* program) {
  return program == nullptr ? 0 : program->outputs.size();
}

const kilter_port* kilter_program_input(const kilter_program* program, size_t index) {
  return program == nullptr ? nullptr : port_at(program->inputs, index);
}

const kilter_port* kilter_program_output(const kilter_program* program, size_t index) {
  return program == nullptr ? nullptr : port_at(program->outputs, index);
}

const char* kilter_program_metadata(const kilter_program* program, const char* key) {
  if (program == nullptr || key == nullptr) return nullptr;
  // Unlike find(), this makes no string, and so cannot throw.
  for (const auto& [name, text] : program->program.signature().metadata) {
    if (name == key) return text.c_str();
  }
  return nullptr;
}

const char* kilter_program_fallback_operator(const kilter_program* program, size_t index) {
  return program != nullptr && index < program->fallback_operators.size() ? program->fallback_operators[index]
                                                                          : nullptr;
}

kilter_status kilter_session_create(const kilter_program* program, int32_t threads,
                                    kilter_session** session) {
  return guarded([&] {
    *not_null(session, "session") = nullptr;
    *session = new kilter_session(not_null(program, "program")->program, threads);
  });
}

void kilter_session_free(kilter_session* session) { delete session; }

kilter_status kilter_session_set_timeout(kilter_session* session, double seconds) {
  return guarded([&] { not_null(session, "session")->session.set_timeout(seconds); });
}

kilter_status kilter_session_run(kilter_session* session, const kilter_tensor* inputs, size_t input_count,
                                 const kilter_tensor** outputs) {
  return guarded([&] {
    *not_null(outputs, "outputs") = nullptr;
    not_null(session, "session")->run(inputs, input_count);
    *outputs = session->outputs.data();
  });
}

const kilter_tensor* kilter_session_output_keys(const kilter_session* session, size_t index) {
  if (session == nullptr || index >= session->extras.size()) return nullptr;
  const kilter_tensor& keys = session->extras[index].keys;
  return keys.dtype == 0 ? nullptr : &keys;
}
