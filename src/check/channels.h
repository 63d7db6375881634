#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pairing/output_pairing.h"
#include "result/result.h"

namespace kilter {

// One output's error for each index along each axis that could hold channels.
class ChannelTally {
 public:
  // The first axis is left out if it counts the `rows`.
  void add(const OutputPair& pair, const Tolerance& tolerance, int64_t rows);

  // Along the axis that tells most: one with ruined channels, else the one where the fewest differ.
  std::optional<ChannelErrors> summary() const;

 private:
  struct Sums {
    double max_abs = 0;
    double peak = 0;
    double squared_error = 0;
    double squared_value = 0;
    int64_t values = 0;
    int64_t values_above = 0;
  };

  std::vector<int64_t> ruined(const std::vector<Sums>& channels) const;

  std::map<size_t, std::vector<Sums>> axes_;  // empty for an axis whose size changed
  size_t usual_axis_ = 0;
  double step_ = 0;
};

}  // namespace kilter
