#include "jobs/frame.h"
#include "runtimes/catalog.h"

namespace kilter {

Result runtimes_job(const CommonOptions& options) {
  return frame_job("runtimes", options, {}, [](Result& result) {
    for (const RuntimeStatus& status : runtime_statuses()) {
      std::string remedy;
      if (!status.available) {
        remedy = (status.path.empty() ? "" : status.problem + "\n") + "To install it: " + status.install_hint;
      }
      result.runtimes.push_back(
          {status.name, status.available, status.version, status.path.string(), remedy});
    }
  });
}

}  // namespace kilter
