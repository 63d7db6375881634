#include "runtimes/catalog.h"

#include "ipc/worker.h"
#include "kilter/error.h"
#include "runtimes/library_search.h"
#include "runtimes/protocol.h"
#include "runtimes/table.h"

namespace kilter {
namespace {

constexpr ipc::Seconds kOpenTimeout{60};

}  // namespace

RuntimeStatus runtime_status(std::string_view name) {
  const Runtime& runtime = runtime_named(name);
  const Path program = ipc::worker_path(runtime.worker);
  RuntimeStatus status{.name = std::string(runtime.name),
                       .title = std::string(runtime.title),
                       .path = runtime.is_built_in() ? program : find_library(runtime),
                       .install_hint = std::string(runtime.install_hint)};
  if (status.path.empty()) {
    status.problem = "not found";
    return status;
  }
  try {
    ipc::Worker worker(program, status.title, kOpenTimeout);
    status.version =
        worker.call(ipc::Message::of(Request::kVersion, status.name, status.path)).take<std::string>();
    status.available = true;
  } catch (const Error& error) {
    status.problem = error.what();
  }
  return status;
}

std::vector<RuntimeStatus> runtime_statuses() {
  std::vector<RuntimeStatus> statuses;
  for (const Runtime& runtime : all_runtimes()) statuses.push_back(runtime_status(runtime.name));
  return statuses;
}

bool is_installed(std::string_view name) {
  const Runtime& runtime = runtime_named(name);
  return runtime.is_built_in() || !find_library(runtime).empty();
}

}  // namespace kilter
