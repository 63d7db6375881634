#include "check/domain.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.h"

namespace kilter {

Tensor within_domain(const Tensor& rows, const std::vector<Subject>& subjects) {
  const bool takes_nan = std::ranges::all_of(subjects, &Subject::takes_nan);
  const bool takes_infinity = std::ranges::all_of(subjects, &Subject::takes_infinity);
  if (takes_nan && takes_infinity) return rows;
  // A model that narrows its input would make an infinity of anything larger. One that sums it to look for
  // NaN must not overflow.
  const double largest = std::numeric_limits<float>::max() / (2 * static_cast<double>(rows.size()));
  const double limit = std::exp2(std::floor(std::log2(largest)));
  Tensor kept = cast_to(rows, DType::kFloat64).clone();
  for (double& value : kept.values<double>()) {
    if (std::isnan(value)) {
      if (!takes_nan) value = 0;
    } else if (!takes_infinity) {
      value = std::clamp(value, -limit, limit);
    }
  }
  return cast_to(kept, rows.dtype());
}

Tensor likely_rows_of(const std::vector<Subject>& subjects) {
  const auto found = std::ranges::find_if(
      subjects, [](const Subject& subject) { return subject.alive() && subject.likely_rows.size() > 0; });
  return found == subjects.end() ? Tensor() : found->likely_rows;
}

}  // namespace kilter
