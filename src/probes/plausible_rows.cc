#include "probes/plausible_rows.h"

#include <array>

#include "base/floats.h"
#include "probes/feature_values.h"

namespace kilter {

Tensor plausible_rows(const Forest& forest, size_t features, size_t count, uint64_t seed) {
  const FeatureValues values(std::array{&forest}, features);
  Random random(seed);
  Tensor rows(DType::kFloat64, {static_cast<int64_t>(count), static_cast<int64_t>(features)});
  for (size_t i = 0; double& value : rows.values<double>())
    value = narrowed(values.draw(i++ % features, random));
  return rows;
}

}  // namespace kilter
