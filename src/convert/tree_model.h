#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/features.h"
#include "kilter/forest.h"
#include "kilter/tensor.h"

namespace kilter {

// What turns a sum of leaves s into a prediction.
enum class Link : uint8_t {
  kIdentity,
  kSignedSquare,  // sign(s) s^2
  kExp,
  kSigmoid,
  kSoftplus,  // log(1 + exp(s))
  kSoftmax,
  kStep,  // 1 if s > 0, else 0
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

// A tree model from any source: prediction = link(scale * (base + sum of leaves)).
struct TreeModel {
  // Summed, with no shared subtrees. It reads the input after the three steps below.
  Forest forest;
  bool narrows_input = false;     // to float32
  std::optional<double> missing;  // a value that becomes NaN
  bool floors_codes = false;      // a value is rounded down before it is looked for in a set
  // One for each leaf, or none. With them, a leaf of tree t has one vote, for target t mod targets.
  std::vector<LinearLeaf> linear_leaves;
  std::vector<double> base;  // one for each target, or none; only with narrows_input
  double scale = 1;
  Link link = Link::kIdentity;
  bool is_classifier = false;  // with one target, that is the probability of the second class
  Tensor classes;              // int64 or text; if empty, a label is the position of its class
  Features features;
  std::vector<size_t> categorical_columns;  // sorted; those that hold codes
  std::string description;                  // "LightGBM binary"
};

// Whether Forest::Reading::kZeroIsMissing can stand for `model.missing`, as no split needs another reading.
inline bool reads_zero_as_missing(const TreeModel& model) {
  return model.missing == 0 && model.forest.sets.empty();
}

// The trees with `missing` and `floors_codes` said as further splits, which share subtrees.
Forest forest_on_input(TreeModel model);

}  // namespace kilter
