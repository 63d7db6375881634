#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "convert/tree_model.h"

namespace kilter {

struct XgboostModel {
  TreeModel trees;                 // up to the best iteration
  std::vector<std::string> notes;  // what a user might not expect of it
};

// By its first bytes, or else by the ending .json or .ubj. Also true of what read_xgboost only explains: a
// cut file, a dump, the old binary format.
bool is_xgboost_file(const Path& path);

// Reads JSON and UBJSON. `missing` is a value that counts as NaN; without it, the one that the file
// stores, if any.
XgboostModel read_xgboost(const Path& path, std::optional<double> missing = std::nullopt);

}  // namespace kilter
