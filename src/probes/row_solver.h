#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/random.h"
#include "probes/feature_values.h"
#include "probes/paths.h"

namespace kilter {

// A demand on a row: that it takes a branch, and perhaps with a given value.
struct Probe {
  uint32_t forest = 0;
  Branch branch;
  std::optional<double> value;
};

// One row under construction. It takes probes for as long as their paths do not contradict each other.
class RowSolver {
 public:
  // With `narrow`, it chooses only float32 values. The references must outlive this.
  RowSolver(const FeatureValues& known, size_t features, bool narrow, Random& random);

  // Forgets all probes. Features that no probe needs will keep these values.
  void start(std::span<const double> values);
  void forget_probes();

  // Whether the row now meets this probe as well as the earlier ones, which it meets either way.
  bool place(const Forest& forest, const Paths& paths, const Probe& probe);

  double value(size_t feature) const { return cells_[feature].value; }

  // The decisions evaluated so far.
  uint64_t steps() const { return steps_; }

 private:
  struct Condition {
    const Forest* forest;
    const Forest::Split* split;
    bool left;
  };

  struct Cell {
    double value = 0;
    bool pinned = false;
    std::vector<Condition> conditions;
  };

  bool holds(const Condition& condition, double value);
  bool adopt(Cell& cell, double value);
  bool require(const Condition& condition);
  bool search(uint32_t feature);

  const FeatureValues& known_;
  bool narrow_;
  Random& random_;
  std::vector<Cell> cells_;
  std::vector<uint32_t> added_;  // the feature of each condition, in order
  uint64_t steps_ = 0;
};

}  // namespace kilter
