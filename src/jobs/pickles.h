#pragma once

// What the jobs ask of a pickle that the python runtime has loaded.

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "check/subject.h"
#include "convert/tree_model.h"
#include "jobs/jobs.h"

namespace kilter {

struct PythonAnswer {
  nlohmann::json fields;
  std::vector<std::string> files;
};

// See python/worker/kilter_worker/requests.py.
PythonAnswer ask_python(Runner& runner, const nlohmann::json& request, std::vector<std::string> files = {});

// The notes of a description, each with the pickle's name in front.
std::vector<std::string> notes_of(const nlohmann::json& description, const Path& pickle);

struct PickledForest {
  TreeModel trees;
  std::vector<std::string> notes;
  std::string open_categories;  // why LightGBM's category lists could not be placed, if so
};

// From a booster's own file, and `details` that hold its description and those of its export.
PickledForest read_pickled_forest(const nlohmann::json& details, const std::string& file, const Path& pickle,
                                  const CommonOptions& options);

// Nothing unless the described object is a bare LightGBM or XGBoost model.
std::optional<PickledForest> pickled_forest(Runner& runner, const nlohmann::json& description,
                                            const CommonOptions& options);

}  // namespace kilter
