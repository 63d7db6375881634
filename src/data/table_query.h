#pragma once

#include <vector>

#include "data/row_source.h"

namespace kilter {

// What to read of a table.
struct TableQuery {
  Features features;
  ReadOptions options;
  std::vector<size_t> text_features;  // those that the model takes as strings, in rising order
};

}  // namespace kilter
