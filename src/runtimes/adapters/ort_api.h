#pragma once

#include <onnxruntime_c_api.h>

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtimes/worker/adapter.h"

// ONNX Runtime's C API in Kilter's types.
namespace kilter::ort {

extern const OrtApi* api;  // set by open_library(); a worker opens only one

// Returns its version.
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

Port read_port(std::string name, const OrtTypeInfo* type);
std::map<std::string, std::string> read_metadata(const OrtSession* session);

// Borrows the elements, unless they are strings.
Owned<OrtValue> to_ort(const Tensor& tensor);

Tensor copy_tensor(OrtValue* value);
Value copy_maps(const OrtValue* sequence, DType dtype);

// The array of values that Run takes.
class Values {
 public:
  explicit Values(size_t count) : values_(count) {}
  explicit Values(const Feed& feed) : Values(feed.size()) {
    for (size_t i = 0; i < feed.size(); ++i) values_[i] = to_ort(feed[i]).release();
  }
  Values(Values&&) noexcept = default;
  ~Values() {
    for (size_t i = 0; i < values_.size(); ++i) release(i);
  }

  OrtValue** data() { return values_.data(); }
  void release(size_t index) {
    if (values_[index] != nullptr) api->ReleaseValue(std::exchange(values_[index], nullptr));
  }

 private:
  std::vector<OrtValue*> values_;
};

}  // namespace kilter::ort
