#include "probes/probe_queue.h"

#include <algorithm>
#include <bit>

#include "probes/pairing.h"

namespace kilter {
namespace {

using Round = SplitValues::Round;

// A seeded order that keeps equal tests together, since one value in a row serves them all.
uint32_t order_of(const Forest::Split& split, uint64_t seed) {
  uint64_t hash = seed;
  const uint64_t test =
      split.test == Forest::Test::kMember ? split.set : std::bit_cast<uint64_t>(split.threshold);
  for (const uint64_t part : {uint64_t{split.feature}, test, seed}) {
    hash = (hash ^ part) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 32;
  }
  return static_cast<uint32_t>(hash);
}

}  // namespace

ProbeQueue::ProbeQueue(std::span<const Forest* const> forests, std::span<const Paths> paths,
                       const SplitValues& values, uint64_t seed)
    : forests_(forests), split_values_(values) {
  if (forests.empty()) return;
  std::vector<bool> unpaired(forests[0]->splits.size());
  for (uint32_t candidate = 1; candidate < forests.size(); ++candidate) add_differences(candidate, unpaired);
  for (const Forest::Child split : paths[0].splits()) {
    add_rounds(0, split, unpaired[split] ? Stage::kUnpaired : Stage::kEdges);
  }
  for (Aim& aim : aims_) aim.order = order_of(forests[aim.forest]->splits[aim.branch.split], seed);
  std::ranges::stable_sort(aims_, {}, [](const Aim& aim) { return std::pair(aim.stage, aim.order); });
}

void ProbeQueue::add_rounds(uint32_t forest, Forest::Child split, Stage first) {
  ++split_count_;
  for (const Stage stage : {first, Stage::kSpecials, Stage::kRest}) aims_.push_back({stage, forest, {split}});
}

void ProbeQueue::add_differences(uint32_t candidate, std::vector<bool>& unpaired) {
  const Differences differences = find_differences(*forests_[0], *forests_[candidate]);
  for (const auto& [split, rival_split] : differences.changed_splits) {
    const Aim aim{Stage::kDisagreement, 0, {split}, candidate, rival_split};
    find_values(aim);
    if (!values_.empty()) aims_.push_back(aim);
  }
  for (const Branch branch : differences.changed_leaves) aims_.push_back({Stage::kLeaf, 0, branch});
  for (const Forest::Child split : differences.only_in_reference) unpaired[split] = true;
  for (const Forest::Child split : differences.only_in_candidate)
    add_rounds(candidate, split, Stage::kUnpaired);
}

void ProbeQueue::find_values(const Aim& aim) {
  const Forest& forest = *forests_[aim.forest];
  const Forest::Split& split = forest.splits[aim.branch.split];
  values_.clear();
  switch (aim.stage) {
    case Stage::kLeaf: break;
    case Stage::kUnpaired:
    case Stage::kEdges: split_values_.add(forest, split, Round::kEdges, values_); break;
    case Stage::kSpecials: split_values_.add(forest, split, Round::kSpecials, values_); break;
    case Stage::kRest: split_values_.add(forest, split, Round::kRest, values_); break;
    case Stage::kDisagreement: {
      const Forest& rival = *forests_[aim.rival];
      const Forest::Split& rival_split = rival.splits[aim.rival_split];
      for (const Round round : {Round::kEdges, Round::kSpecials, Round::kRest}) {
        split_values_.add(forest, split, round, values_);
        split_values_.add(rival, rival_split, round, values_);
      }
      std::erase_if(values_, [&](double value) {
        return forest.goes_left(split, value) == rival.goes_left(rival_split, value);
      });
      const auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
      std::ranges::sort(values_, {}, bits);
      values_.erase(std::ranges::unique(values_, {}, bits).begin(), values_.end());
    }
  }
}

bool ProbeQueue::take(std::vector<Probe>& probes) {
  const Aim& aim = aims_[next_++];
  const Forest& forest = *forests_[aim.forest];
  find_values(aim);
  probes.clear();
  for (const double value : values_) {
    probes.push_back(
        {aim.forest, {aim.branch.split, forest.goes_left(forest.splits[aim.branch.split], value)}, value});
  }
  if (aim.stage == Stage::kLeaf) probes.push_back({aim.forest, aim.branch});
  const bool first = aim.stage == Stage::kEdges || aim.stage == Stage::kUnpaired;
  for (const bool left : {true, false}) {
    // A side without an edge, as of an enormous threshold, is reached by any value.
    const auto takes_side = [&](const Probe& probe) { return probe.branch.left == left; };
    if (first && std::ranges::none_of(probes, takes_side))
      probes.push_back({aim.forest, {aim.branch.split, left}});
  }
  return first;
}

}  // namespace kilter
