#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "convert/tree_model.h"

namespace kilter {

struct LightGbmModel {
  // Its features have names but no category lists: see resolve_categories.
  TreeModel trees;
  // One list for each pandas category column, in column order. The file does not name the columns.
  std::vector<std::vector<Category>> category_lists;
  // For each column, the least and the greatest value seen in training, or none if it was unused.
  std::vector<std::vector<double>> training_values;
  Path path;
};

// By its first bytes. Also true of a cut file and of a JSON dump, which read_lightgbm explains.
bool is_lightgbm_file(const Path& path);

// Explains any file that is not a whole LightGBM text model, a Git LFS pointer included.
LightGbmModel read_lightgbm(const Path& path);

// The model's features, with each category list given to its column. `categorical` holds the names
// (or positions) from --categorical; without them, it throws if the file leaves the choice open.
Features resolve_categories(const LightGbmModel& model, const std::vector<std::string>& categorical = {});

}  // namespace kilter
