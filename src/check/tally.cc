#include "check/tally.h"

#include <algorithm>
#include <cmath>

#include "base/floats.h"

namespace kilter {
namespace {

// What was seen in a row.
constexpr uint8_t kAboveTolerance = 1;
constexpr uint8_t kAbove1e5 = 2;
constexpr uint8_t kCutoffFlip = 4;
constexpr uint8_t kLabelFlip = 8;

int64_t count_marked(const std::vector<uint8_t>& marks, uint8_t mark) {
  return std::ranges::count_if(marks, [&](uint8_t row) { return (row & mark) != 0; });
}

double distance_between(double reference, double candidate) {
  if (reference == candidate || (std::isnan(reference) && std::isnan(candidate))) return 0;
  const double distance = std::abs(candidate - reference);
  return std::isnan(distance) ? kInfinity : distance;
}

}  // namespace

Tally::Tally(RowOrigin source, const Tolerance& tolerance, std::optional<double> cutoff)
    : tolerance_(tolerance), cutoff_(cutoff), evidence_{.source = source} {}

Difference Tally::measure(const OutputPair& pair, std::vector<uint8_t>& marks) {
  const size_t size = pair.reference.size();
  Difference difference{.name = pair.name,
                        .is_label = pair.is_label,
                        .rows = std::ssize(marks),
                        .values = static_cast<int64_t>(size)};
  for (size_t i = 0; i < size; ++i) {
    const double reference = pair.reference[i];
    const double candidate = pair.candidate[i];
    if (!pair.is_label && !std::isnan(reference)) saw_number_ = true;
    const double distance = distance_between(reference, candidate);
    if (distance == 0) continue;
    difference.max_abs = std::max(difference.max_abs, distance);
    difference.sum_abs += distance;
    const size_t row = i * marks.size() / size;
    if (pair.is_label) {
      marks[row] |= kLabelFlip;
      continue;
    }
    if (distance > 1e-5) marks[row] |= kAbove1e5;
    // Of two classes, a cut-off applies to the second.
    const bool is_first_of_two = size == 2 * marks.size() && i % 2 == 0;
    if (cutoff_ && !is_first_of_two && (reference >= *cutoff_) != (candidate >= *cutoff_))
      marks[row] |= kCutoffFlip;
    if (agrees(reference, candidate, tolerance_)) continue;
    marks[row] |= kAboveTolerance;
    if (!worst_ || distance > worst_->distance) {
      worst_ = {evidence_.scores.rows + static_cast<int64_t>(row), pair.name, reference, candidate, distance};
    }
  }
  difference.rows_above_tolerance = count_marked(marks, kAboveTolerance | kLabelFlip);
  difference.rows_above_1e5 = count_marked(marks, kAbove1e5);
  return difference;
}

void Tally::add(const std::vector<OutputPair>& pairs, int64_t rows) {
  if (pairs.empty() || rows == 0) return;
  std::vector<uint8_t> marks(rows);
  Difference scores;
  for (const OutputPair& pair : pairs) {
    std::vector<uint8_t> own_marks(rows);
    const Difference difference = measure(pair, own_marks);
    std::ranges::transform(marks, own_marks, marks.begin(), std::bit_or<uint8_t>{});
    auto& outputs = evidence_.outputs;
    if (const auto known = std::ranges::find(outputs, pair.name, &Difference::name); known != outputs.end()) {
      known->add(difference);
    } else {
      outputs.push_back(difference);
    }
    if (!pair.is_label) scores.add(difference);
  }
  // A row counts once, however many of its outputs differ.
  scores.rows = rows;
  scores.rows_above_tolerance = count_marked(marks, kAboveTolerance);
  scores.rows_above_1e5 = count_marked(marks, kAbove1e5);
  evidence_.scores.add(scores);
  if (cutoff_) evidence_.cutoff_flips = evidence_.cutoff_flips.value_or(0) + count_marked(marks, kCutoffFlip);
  if (std::ranges::any_of(pairs, &OutputPair::is_label)) {
    evidence_.label_flips = evidence_.label_flips.value_or(0) + count_marked(marks, kLabelFlip);
  }
}

}  // namespace kilter
