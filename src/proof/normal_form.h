#pragma once

#include <algorithm>
#include <cfloat>
#include <map>
#include <utility>
#include <vector>

#include "convert/tree_model.h"
#include "kilter/forest_formula.h"
#include "proof/budget.h"

namespace kilter::proof {

// A computed number is within absolute + relative * |x| of its exact value x.
struct Slack {
  double absolute = 0;
  double relative = 0;
};

// A weighted sum of the parts' targets.
struct Margin {
  double size() const { return std::max(-low, high); }

  // The most that a proof loses by weighting and adding up its pieces in float64.
  double blur() const { return (steps + 4) * DBL_EPSILON * bulk; }

  std::map<std::pair<uint32_t, uint32_t>, double> weights;  // by part and target
  double constant = 0;
  double low = 0;  // bounds of the exact value
  double high = 0;
  double bulk = 0;   // bounds the sum of its pieces' magnitudes, so nothing in it cancels
  double steps = 0;  // additions and scalings
};

// factor * link(margin) + offset. A softmax is over the margins of all the columns.
struct Column {
  // Bounds the exact value's magnitude.
  double size() const;
  double error() const { return slack.absolute + slack.relative * size(); }

  Margin margin;
  Link link = Link::kIdentity;  // with this one, the factor is 1 and the offset 0
  double factor = 1;
  double offset = 0;
  Slack slack;
};

// A formula's scores, each in the one form in which two models can be compared. They share their link.
// Throws Undecided if there is no such form, or if a step could overflow.
std::vector<Column> normal_form(const ForestFormula& formula, Budget& budget);

// 1 - column.
Column complement_of(const Column& column);

// The most that a column's link can move when its margin moves by `slack`. For a softmax, `slack` is
// absolute, and is the most that any margin moves.
Slack through_link(Link link, const Margin& margin, Slack slack);

// The exact link, but for a softmax.
double apply_link(Link link, double margin);

// The leaves that a root leads to, each once.
class LeafFinder {
 public:
  explicit LeafFinder(const Forest& forest)
      : forest_(&forest), visits_(forest.splits.size() + forest.leaf_count()) {}

  const std::vector<uint32_t>& below(Forest::Child root, Budget& budget);

 private:
  const Forest* forest_;
  std::vector<uint32_t> visits_;  // the last search that met each split, then each leaf
  uint32_t search_ = 0;
  std::vector<uint32_t> leaves_;
};

}  // namespace kilter::proof
