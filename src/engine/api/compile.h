#pragma once

#include <functional>

#include "engine/import/import.h"
#include "kilter/program.h"

namespace kilter {

using ReadModel = std::function<engine::Model(const engine::ImportOptions&)>;

// Checks the options, and imports with the fallback that they ask for. Nodes that nothing can run
// are left in Model::lacking, and `why_not` then says why ONNX Runtime did not take them.
engine::Model import_for(const CompileOptions& options, const ReadModel& read, std::string& why_not);

}  // namespace kilter
