#pragma once

#include <onnxruntime_c_api.h>

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "kilter/value.h"

// ONNX Runtime's C API in Kilter's types.
namespace kilter::ort {

extern const OrtApi* api;  // set by open_library(); a process opens only one

// Whether the system's loader finds and can load a library of that name.
bool can_load(const char* name);

// Returns its version. The library stays loaded. It throws if another one is open already.
std::string open_library(const Path& path);

void check(OrtStatus* status);

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Calls a function whose last argument receives its result.
template <class T, class Function, class... Args>
T get(Function function, Args... args) {
  T result{};
  check(function(args..., &result));
  return result;
}

template <class T, class Function, class... Args>
Owned<T> make(void (*release)(T*), Function function, Args... args) {
  return {get<T*>(function, args...), release};
}

OrtAllocator* allocator();

// Frees text that allocator() gave.
std::string take_text(char* text);

// With telemetry off. All that live at once are one, which logs as the first asked.
Owned<OrtEnv> make_environment(OrtLoggingLevel level);

std::vector<Port> read_inputs(const OrtSession* session);
std::vector<Port> read_stored_inputs(const OrtSession* session);
std::vector<Port> read_outputs(const OrtSession* session);
std::map<std::string, std::string> read_metadata(const OrtSession* session);

// They borrow the elements, unless those are strings. The API cannot make an empty sequence or optional.
Owned<OrtValue> to_ort(const Tensor& tensor);
Owned<OrtValue> to_ort(const Value& value);

Value copy_value(OrtValue* value, const Port& port);

// The array of values that Run takes.
class Values {
 public:
  explicit Values(size_t count) : values_(count) {}
  explicit Values(const std::vector<Tensor>& feed) : Values(feed.size()) {
    for (size_t i = 0; i < feed.size(); ++i) values_[i] = to_ort(feed[i]).release();
  }
  Values(Values&&) noexcept = default;
  ~Values() {
    for (size_t i = 0; i < values_.size(); ++i) release(i);
  }

  size_t size() const { return values_.size(); }
  OrtValue** data() { return values_.data(); }
  void release(size_t index) {
    if (values_[index] != nullptr) api->ReleaseValue(std::exchange(values_[index], nullptr));
  }

 private:
  std::vector<OrtValue*> values_;
};

}  // namespace kilter::ort
