#include "probes/widening.h"

#include <algorithm>

#include "base/floats.h"
#include "probes/rows.h"

namespace kilter {

Widening::Widening(const Forest& source) : stands_for_(source.features_needed()) {
  for (const Forest::Split& split : source.splits) {
    const double rounded = narrowed(split.threshold);
    // The converter never rounds up to an infinity or into the zero band.
    const bool rounded_up =
        rounded > split.threshold && std::isfinite(rounded) && std::abs(rounded) > source.zero_band;
    if (split.test != Forest::Test::kLessEqual || !rounded_up) continue;
    double& smallest = stands_for_[split.feature].try_emplace(rounded, split.threshold).first->second;
    smallest = std::min(smallest, split.threshold);
  }
}

Tensor Widening::apply(const Tensor& rows) const {
  Tensor wide = float64_rows(rows, stands_for_.size()).clone();
  for (int64_t row = 0; row < wide.shape()[0]; ++row) {
    double* values = wide.data<double>() + row * wide.shape()[1];
    for (size_t feature = 0; feature < stands_for_.size(); ++feature) {
      if (std::isnan(values[feature])) continue;
      const auto found = stands_for_[feature].find(values[feature]);
      if (found != stands_for_[feature].end()) values[feature] = found->second;
    }
  }
  return wide;
}

}  // namespace kilter
