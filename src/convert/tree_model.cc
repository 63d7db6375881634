#include "convert/tree_model.h"

#include <algorithm>

#include "base/floats.h"

namespace kilter {
namespace {

// Puts `guard` in the place of split `at`, which moves behind the child that `onward` names.
void put_before(Forest& forest, size_t at, Forest::Split guard, Forest::Child Forest::Split::* onward) {
  guard.feature = forest.splits[at].feature;
  guard.missing_left = onward == &Forest::Split::left;
  guard.*onward = static_cast<Forest::Child>(forest.splits.size());
  forest.splits.push_back(forest.splits[at]);
  forest.splits[at] = guard;
}

// Truncating differs from rounding down: it takes -0.5 for the code 0, and an infinity for missing.
void read_as_floored(Forest& forest, size_t at) {
  forest.splits[at].reading = Forest::Reading::kTruncated;
  const Forest::Split split = forest.splits[at];
  if (split.missing_left) {
    put_before(forest, at, {.threshold = kInfinity, .right = split.right, .test = Forest::Test::kLess},
               &Forest::Split::left);
  }
  if (split.missing_left || std::ranges::binary_search(forest.sets[split.set], 0.0)) {
    put_before(forest, at, {.threshold = 0, .left = split.right, .test = Forest::Test::kLess},
               &Forest::Split::right);
  }
}

}  // namespace

Forest forest_on_input(TreeModel model) {
  Forest& forest = model.forest;
  const auto missing_set = static_cast<uint32_t>(forest.sets.size());
  const bool guards_missing = model.missing && !reads_zero_as_missing(model);
  if (guards_missing) forest.sets.push_back({*model.missing});
  for (size_t at = 0, count = forest.splits.size(); at < count; ++at) {
    const Forest::Split split = forest.splits[at];
    if (model.missing && !guards_missing) forest.splits[at].reading = Forest::Reading::kZeroIsMissing;
    if (model.floors_codes && split.test == Forest::Test::kMember) read_as_floored(forest, at);
    if (guards_missing) {
      put_before(forest, at,
                 {.left = split.missing_left ? split.left : split.right,
                  .set = missing_set,
                  .test = Forest::Test::kMember},
                 &Forest::Split::right);
    }
  }
  return std::move(forest);
}

}  // namespace kilter
