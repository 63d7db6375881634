#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace kilter {

// Whether a runtime can be used here.
struct RuntimeStatus {
  std::string name;          // "ort"
  std::string title;         // "ONNX Runtime"
  bool available = false;    // found, and it loads
  std::string version;       // empty if the library does not tell
  Path path;                 // the library, or the worker for "native"; empty if none was found
  std::string problem;       // why it is not available
  std::string install_hint;  // "pip install onnxruntime"
};

// Loads the library in a worker, to be sure. Throws only if no runtime has that name.
RuntimeStatus runtime_status(std::string_view name);

// Of every runtime.
std::vector<RuntimeStatus> runtime_statuses();

// Whether its library is found, without loading it.
bool is_installed(std::string_view name);

}  // namespace kilter
