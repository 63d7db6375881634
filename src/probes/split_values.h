#pragma once

#include <cstdint>
#include <vector>

#include "kilter/forest.h"
#include "probes/feature_values.h"

namespace kilter {

// The values that test a split, in rounds from the most telling to the least.
class SplitValues {
 public:
  enum class Round : uint8_t {
    kEdges,     // the closest value on each side
    kSpecials,  // NaN, zero, and values that are no category
    kRest,      // further neighbours, and every member of a set
  };

  // With `narrow`, every value is a float32. `known` must outlive this.
  SplitValues(const FeatureValues& known, bool narrow, double zero_band)
      : known_(known), narrow_(narrow), zero_band_(zero_band) {}

  // Appends to `values`. Each is ordinary or NaN.
  void add(const Forest& forest, const Forest::Split& split, Round round, std::vector<double>& values) const;

 private:
  void add_for_threshold(const Forest::Split& split, Round round, std::vector<double>& values) const;
  void add_for_set(const std::vector<double>& set, uint32_t feature, Round round,
                   std::vector<double>& values) const;

  // The greatest value of this precision that is at most `value`, and its neighbours.
  double at_most(double value) const;
  double above(double value) const;
  double below(double value) const;

  const FeatureValues& known_;
  bool narrow_;
  double zero_band_;
};

}  // namespace kilter
