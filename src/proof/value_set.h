#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"
#include "kilter/forest_formula.h"
#include "proof/budget.h"

namespace kilter::proof {

// Numbers the values of a type in order, from minus infinity to infinity, and then NaN. No test tells the
// two zeros apart, so they share a key.
using Key = int64_t;

// Rising keys. The set holds those from the first up to the second, from the third up to the fourth, and
// so on, each time without the later one.
using ValueSet = std::vector<Key>;

// Sorts the members of `values` by whether `test` holds them too.
void divide(const ValueSet& values, const ValueSet& test, ValueSet& inside, ValueSet& outside);

// Every value of float32 or of float64.
class Domain {
 public:
  explicit Domain(DType type);

  const ValueSet& all() const { return all_; }
  double value(Key key) const;

  // The values that a split of this part sends left.
  ValueSet going_left(const ForestFormula::Part& part, const Forest::Split& split, Budget& budget) const;

  // A member that reads well, and is finite if one is. With `random`, it is from any of the set's ranges.
  double pick(const ValueSet& values, Random* random = nullptr) const;

 private:
  double pick_between(Key first, Key last) const;

  bool narrow_;
  Key infinity_;
  ValueSet all_;
};

// What the trees of a part see of a value.
inline double seen_by(const ForestFormula::Part& part, double value) {
  return part.narrows_input ? static_cast<float>(value) : value;
}

}  // namespace kilter::proof
