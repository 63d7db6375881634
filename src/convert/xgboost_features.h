#pragma once

#include "convert/xgboost.h"
#include "convert/xgboost_document.h"

namespace kilter {

// Gives the model its features' names, the columns that are declared categorical, and their lists.
// `stored` is the object that holds the trees.
void read_xgboost_features(const XgboostValue& learner, const XgboostValue& stored, bool has_whole_texts,
                           XgboostModel& model);

}  // namespace kilter
