#include "base/fail.h"
#include "report/report.h"

namespace kilter {

Renderer renderer_for(const Path& path) {
  if (extension_of(path) == ".json") return json_report;
  fail("cannot write {}: --out takes a name that ends in .json", path.string());
}

}  // namespace kilter
