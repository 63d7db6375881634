#pragma once

#include <span>
#include <string_view>

namespace kilter {

// What the parent knows of a runtime. Its adapter is in worker/.
struct Runtime {
  std::string_view name;
  std::string_view title;
  std::string_view worker;
  bool has_levels = false;
  // The rest is empty for a runtime that is built in.
  std::string_view wheel_folder;  // below site-packages
  std::string_view library;       // a shell pattern
  std::string_view install_hint;
  bool reads_tflite = false;

  bool is_built_in() const { return library.empty(); }
};

std::span<const Runtime> all_runtimes();

// Throws, with the names that exist, if there is none.
const Runtime& runtime_named(std::string_view name);

}  // namespace kilter
