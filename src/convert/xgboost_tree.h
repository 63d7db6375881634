#pragma once

#include "convert/xgboost_document.h"
#include "kilter/forest.h"

namespace kilter {

struct XgboostTreeRole {
  size_t features = 0;
  uint32_t target = 0;  // unless its leaves hold one value for each
  float weight = 1;
};

// Appends the nodes that the root reaches, which leaves out deleted ones. The forest has its targets.
void add_xgboost_tree(const XgboostValue& tree, const XgboostTreeRole& role, Forest& forest);

}  // namespace kilter
