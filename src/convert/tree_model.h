#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/features.h"
#include "kilter/forest.h"

namespace kilter {

// What turns a sum of leaves s into a prediction.
enum class Link : uint8_t {
  kIdentity,
  kSignedSquare,  // sign(s) s^2
  kExp,
  kSigmoid,
  kSoftplus,  // log(1 + exp(s))
  kSoftmax,
};

// A leaf that gives a linear function of the row, or its vote if one of those features is NaN.
struct LinearLeaf {
  struct Term {
    uint32_t feature = 0;
    double coefficient = 0;
  };

  double constant = 0;
  std::vector<Term> terms;
};

// A tree model from any source: prediction = link(scale * sum of leaves).
struct TreeModel {
  // Summed, with no shared subtrees. Each leaf has one vote: in tree t, for target t mod targets.
  Forest forest;
  std::vector<LinearLeaf> linear_leaves;  // one for each leaf, or none
  double scale = 1;
  Link link = Link::kIdentity;
  bool is_classifier = false;  // with one target, that is the probability of the second class
  Features features;
  std::vector<size_t> categorical_columns;  // sorted; those that hold codes
  std::string description;                  // "LightGBM binary"
};

}  // namespace kilter
