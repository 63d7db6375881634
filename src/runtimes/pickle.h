#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "base/file.h"

namespace kilter {

// A request to the Python worker, or its answer. See python/worker/kilter_worker/requests.py.
struct PythonPacket {
  std::string json;  // an object
  std::vector<std::string> files;

  static auto fields(auto& self) { return std::tie(self.json, self.files); }
};

// By its first bytes, which may be those of any compression that joblib has. Nothing is unpickled.
bool is_pickle_file(const Path& path);

// `named` is a program, a name on PATH or an environment's folder, and must exist. Without it: the active
// environment's interpreter, the one beside the command, or python3 on PATH; empty if there is none.
Path find_python(const Path& named = {});

}  // namespace kilter
