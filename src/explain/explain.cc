#include "explain/explain.h"

#include <array>

#include "base/fail.h"

namespace kilter::explain {

std::string_view name_of(Cause cause) {
  constexpr std::array kNames{"unknown", "weight",  "attribute", "operator",  "wiring",
                              "graph",   "runtime", "optimiser", "precision", "rounding"};
  return kNames.at(static_cast<size_t>(cause));
}

Explanation explain(const Mismatch& /*mismatch*/) { return {}; }

void require_free_folder(const Path& folder) {
  std::error_code error;
  if (!std::filesystem::exists(std::filesystem::symlink_status(folder, error))) return;
  if (!std::filesystem::is_directory(folder, error) || !std::filesystem::is_empty(folder, error)) {
    fail("--repro needs a new or empty folder, and {} is neither; name another", folder.string());
  }
}

}  // namespace kilter::explain
