#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "kilter/forest.h"
#include "kilter/tensor.h"

namespace kilter {

struct ForestView {
  const Forest* forest = nullptr;     // may be null for the candidate
  DType precision = DType::kFloat64;  // kFloat32 if its trees see the row narrowed
};

struct Explanation {
  enum class Cause : uint8_t {
    kNarrowedInput,
    kRouting,
    kLeafValues,
    kSummation,
    kAfterTrees,  // the trees agree
    kUnknown,     // the trees cannot be paired
  };

  Cause cause = Cause::kUnknown;
  std::optional<size_t> tree;
  std::optional<size_t> feature;
  std::string text;  // names the cause, and the tree, feature, value and thresholds where there are any
};

// Why two models gave `reference_output` and `candidate_output` for one row.
Explanation explain_row(const ForestView& reference, const ForestView& candidate, std::span<const double> row,
                        std::span<const std::string> feature_names, double reference_output,
                        double candidate_output);

}  // namespace kilter
