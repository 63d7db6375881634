#pragma once

#include <dlfcn.h>

#include <string_view>
#include <utility>

#include "base/fail.h"
#include "base/file.h"

namespace kilter {

// Never closed: its threads may run until the process ends.
class SharedLibrary {
 public:
  SharedLibrary(Path path, std::string_view title)
      : path_(std::move(path)), title_(title), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail("cannot load {} from {}: {}", title_, path_.string(), dlerror());
  }

  // Converts to a pointer to whichever function it initialises.
  struct Symbol {
    template <class Function>
    operator Function*() const {  // NOLINT(google-explicit-constructor): the target gives the type
      return reinterpret_cast<Function*>(address);
    }
    void* address;
  };

  bool has(const char* name) const { return dlsym(handle_, name) != nullptr; }

  Symbol symbol(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) {
      fail("{} has no function {}: it is not the library of {}, or is too old", path_.string(), name, title_);
    }
    return {address};
  }

 private:
  Path path_;
  std::string_view title_;
  void* handle_;
};

}  // namespace kilter
