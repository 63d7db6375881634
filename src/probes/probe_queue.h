#pragma once

#include <span>
#include <vector>

#include "probes/row_solver.h"
#include "probes/split_values.h"

namespace kilter {

// Hands out the probes of some forests, split by split, the most suspect first.
class ProbeQueue {
 public:
  // The first forest is the reference. The arguments must outlive this.
  ProbeQueue(std::span<const Forest* const> forests, std::span<const Paths> paths, const SplitValues& values,
             uint64_t seed);

  bool empty() const { return next_ == aims_.size(); }

  // Replaces `probes` with the next split's. Returns whether they are its edges, one for each side.
  bool take(std::vector<Probe>& probes);

  size_t split_count() const { return split_count_; }
  double progress() const {
    return empty() ? 1 : static_cast<double>(next_) / static_cast<double>(aims_.size());
  }

 private:
  enum class Stage : uint8_t { kDisagreement, kLeaf, kUnpaired, kEdges, kSpecials, kRest };

  struct Aim {
    Stage stage;
    uint32_t forest = 0;
    Branch branch;       // its side counts only for kLeaf
    uint32_t rival = 0;  // for kDisagreement: the other forest, and its split
    Forest::Child rival_split = 0;
    uint32_t order = 0;
  };

  void add_rounds(uint32_t forest, Forest::Child split, Stage first);
  void add_differences(uint32_t candidate, std::vector<bool>& unpaired);
  void find_values(const Aim& aim);

  std::span<const Forest* const> forests_;
  const SplitValues& split_values_;
  std::vector<Aim> aims_;
  size_t next_ = 0;
  size_t split_count_ = 0;
  std::vector<double> values_;
};

}  // namespace kilter
