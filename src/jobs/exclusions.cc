#include "jobs/exclusions.h"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "base/elements.h"
#include "base/floats.h"
#include "base/text.h"

namespace kilter {
namespace {

constexpr size_t kMostListed = 10;

std::string fault_of(const FeatureRule& rule, double cell, double value) {
  if (std::bit_cast<uint64_t>(cell) == kTextCellBits) return "is text";
  if (std::isnan(value)) return "is missing";
  return std::isinf(value) ? "is infinite" : fmt::format("has no finite {}", rule.transform.name);
}

}  // namespace

void Exclusions::add(const Feed& feed, std::span<const NamedTensor> kept) {
  const FeatureRules& rules = model_.rules;
  if (rules.empty() || feed.size() != 1 || feed[0].tensor.size() != row_count(feed) * std::ssize(rules))
    return;
  const Tensor cells = cast_to(feed[0].tensor, DType::kFloat64);
  const bool narrows = model_.takes_float32();
  for (int64_t row = 0; row < row_count(feed); ++row) {
    ++rows_;
    bool is_excluded = false;
    for (size_t feature = 0; feature < rules.size(); ++feature) {
      const double cell = cells.data<double>()[row * rules.size() + feature];
      const double value = narrows ? narrowed(cell) : cell;
      if (!rules[feature].excludes(value)) continue;
      is_excluded = true;
      Rows& rows = by_cause_[{feature, fault_of(rules[feature], cell, value)}];
      if (std::cmp_greater(++rows.count, kMostListed)) continue;
      rows.first.push_back(std::to_string(rows_));
      if (!kept.empty()) rows.first.back() += " (" + quote(element_text(kept[0].tensor, row)) + ")";
    }
    excluded_ += is_excluded;
  }
}

std::string Exclusions::note() const {
  if (excluded_ == 0) return "";
  std::string text =
      fmt::format("RSMTool excludes {} of {}, whose scores are NaN. Counting from the first data row:",
                  grouped(excluded_), count_of(rows_, "row"));
  for (const auto& [cause, rows] : by_cause_) {
    text += fmt::format("\n{} {} in {} {}", quote(features_.names.at(cause.first)), cause.second,
                        rows.count == 1 ? "row" : "rows", fmt::join(rows.first, ", "));
    if (const int64_t more = rows.count - std::ssize(rows.first); more > 0)
      text += " and " + grouped(more) + " more";
  }
  return text;
}

}  // namespace kilter
