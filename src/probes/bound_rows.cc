#include "probes/bound_rows.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/floats.h"

namespace kilter {
namespace {

// In deviations from the mean.
constexpr auto kOffsets = std::to_array<double>({-100, -4.001, -4, -3.999, 3.999, 4, 4.001, 100});
// Where a transform has its pole or leaves its domain, and what is no number.
constexpr auto kValues = std::to_array<double>({0, -0.5, -1, -2, kNan, kInfinity, -kInfinity});
constexpr int64_t kAimedRows = kOffsets.size() + kValues.size();

constexpr auto kReaches = std::to_array<double>({1, 2, 5, 20});
constexpr int64_t kVariedRows = 1024;

double at_offset(const FeatureRule& rule, double deviations) {
  return rule.mean + deviations * (rule.sd > 0 ? rule.sd : 1);
}

}  // namespace

BoundRows::BoundRows(FeatureRules rules, DType precision, uint64_t seed)
    : rules_(std::move(rules)),
      precision_(precision),
      random_(seed),
      total_(kAimedRows * std::ssize(rules_) + kVariedRows) {}

// One excluded value would hide what all the row's others do.
double BoundRows::scorable(const FeatureRule& rule, double reach) {
  constexpr int kTries = 32;
  for (int i = 0; i < kTries; ++i) {
    const double value = at_offset(rule, reach * (2 * random_.uniform() - 1));
    if (!rule.excludes(value)) return value;
  }
  return rule.mean;
}

void BoundRows::fill(std::span<double> row) {
  const size_t aimed_at = made_ / kAimedRows;
  const size_t aim = made_ % kAimedRows;
  const double reach = aimed_at < row.size() ? 1 : kReaches[made_ % kReaches.size()];
  for (size_t i = 0; i < row.size(); ++i) row[i] = scorable(rules_[i], reach);
  if (aimed_at < row.size()) {
    row[aimed_at] =
        aim < kOffsets.size() ? at_offset(rules_[aimed_at], kOffsets[aim]) : kValues[aim - kOffsets.size()];
  }
  if (precision_ == DType::kFloat32) std::ranges::transform(row, row.begin(), narrowed);
}

Tensor BoundRows::next(int64_t max_rows) {
  Tensor rows(DType::kFloat64, {std::min(max_rows, total_ - made_), std::ssize(rules_)});
  for (int64_t row = 0; row < rows.shape()[0]; ++row, ++made_)
    fill(rows.values<double>().subspan(row * rules_.size(), rules_.size()));
  return rows;
}

}  // namespace kilter
