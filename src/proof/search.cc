#include "proof/search.h"

#include <algorithm>
#include <cmath>

namespace kilter::proof {
namespace {

constexpr uint64_t kSteps = 60'000'000;
constexpr int kFirstClimb = 4096;
constexpr int kShortestClimb = 256;

// So many tolerances that no runtime's rounding will hide it.
constexpr double kClearExcess = 4;

struct Trial {
  std::vector<double> row;
  double excess = 0;      // the scores' difference, in tolerances
  double saturation = 0;  // how far the margins are beyond where a sigmoid or a softmax still moves
};

// A hill climb. Each move flips one split on the row's path, since other trees can cancel a difference or
// saturate the link.
class Search {
 public:
  Search(Side& reference, Side& candidate, const Domain& domain, size_t first_column,
         const ProofSettings& settings)
      : reference_(reference),
        candidate_(candidate),
        domain_(domain),
        first_column_(first_column),
        settings_(settings),
        random_(settings.seed) {}

  std::optional<std::vector<double>> run(const std::vector<Witness>& witnesses) && {
    try {
      for (size_t i = 0; i < witnesses.size() && best_.excess < kClearExcess; ++i) climb(witnesses[i], 0);
      int moves = kFirstClimb;
      for (size_t i = 0; i < witnesses.size() && best_.excess < kClearExcess; ++i) {
        climb(witnesses[i], moves);
        moves = std::max(moves / 2, kShortestClimb);
      }
      if (best_.excess > 1) simplify();
    } catch (const Undecided&) {
      if (best_.row.empty()) return std::nullopt;
    }
    // Just under the tolerance, the runtimes' rounding decides.
    return best_.excess > 0.9 ? std::optional(std::move(best_.row)) : std::nullopt;
  }

 private:
  Trial judge(std::vector<double> row) {
    budget_.spend(row.size() / 4);
    const std::vector<double> margins = reference_.margins(row, budget_);
    const std::vector<double> expected = reference_.scores(margins);
    const std::vector<double> found = candidate_.scores(candidate_.margins(row, budget_));
    Trial trial{std::move(row)};
    for (size_t i = first_column_; i < expected.size(); ++i) {
      const double allowed = settings_.atol + settings_.rtol * std::abs(expected[i]);
      // Less is this search's own rounding.
      const double gap = std::abs(found[i] - expected[i]) - 1e-14 * std::abs(expected[i]);
      trial.excess = std::max(trial.excess, gap / std::max(allowed, 1e-100));
    }
    constexpr double kStillMoves = 20;
    const Link link = reference_.columns()[0].link;
    const double centre = link == Link::kSoftmax ? std::ranges::max(margins) : 0;
    for (const double margin : margins) {
      if (link == Link::kSigmoid || link == Link::kSoftmax)
        trial.saturation += std::max(0.0, std::abs(margin - centre) - kStillMoves);
    }
    return trial;
  }

  void climb(const Witness& witness, int moves) {
    std::vector<double> start(settings_.features);
    for (const auto& [feature, values] : witness.box) start[feature] = domain_.pick(values);
    Trial current = judge(std::move(start));
    for (int move = 0;; ++move) {
      if (current.excess > best_.excess) best_ = current;
      if (move == moves || best_.excess >= kClearExcess) return;
      std::vector<double> row = current.row;
      bool in_box = flip(witness, row);
      // Some differences show only when two splits change together.
      while (random_.below(3) == 0) in_box = flip(witness, row) && in_box;
      Trial next = judge(std::move(row));
      const bool is_level =
          next.excess >= current.excess * (1 - 1e-6) && next.saturation <= current.saturation;
      if (next.excess > current.excess * (1 + 1e-6) || (in_box && is_level)) current = std::move(next);
    }
  }

  // Tells whether the new value is within the witness's box.
  bool flip(const Witness& witness, std::vector<double>& row) {
    Side& side = random_.below(2) == 0 ? reference_ : candidate_;
    if (side.trees().empty()) return true;
    const Side::Tree& tree = side.trees()[random_.below(side.trees().size())];
    std::vector<Forest::Child> path;
    const Forest::Child leaf = side.descend(tree, row, budget_, &path);
    path.push_back(leaf);
    const size_t step = random_.below(path.size() - 1);
    const Forest::Split& split = side.forest(tree).splits[path[step]];
    const ValueSet& test = side.going_left(tree, path[step], budget_);
    const auto bound = witness.box.find(split.feature);
    const ValueSet& allowed = bound == witness.box.end() ? domain_.all() : bound->second;
    for (const ValueSet* values : {&allowed, &domain_.all()}) {
      ValueSet left;
      ValueSet right;
      budget_.spend(values->size() + test.size());
      divide(*values, test, left, right);
      const ValueSet& other_way = path[step + 1] == split.left ? right : left;
      if (other_way.empty()) continue;
      row[split.feature] = domain_.pick(other_way, &random_);
      return values == &allowed;
    }
    return true;
  }

  void simplify() {
    const double needed = std::min(best_.excess, kClearExcess);
    for (size_t feature = 0; feature < best_.row.size(); ++feature) {
      if (best_.row[feature] == 0) continue;
      std::vector<double> row = best_.row;
      row[feature] = 0;
      if (Trial simpler = judge(std::move(row)); simpler.excess >= needed) best_ = std::move(simpler);
    }
  }

  Side& reference_;
  Side& candidate_;
  const Domain& domain_;
  size_t first_column_;
  const ProofSettings& settings_;
  Random random_;
  Budget budget_{kSteps};
  Trial best_;
};

}  // namespace

std::optional<std::vector<double>> find_row(Side& reference, Side& candidate, const Domain& domain,
                                            std::vector<Witness> witnesses, size_t first_column,
                                            const ProofSettings& settings) {
  // With no bounds at all, for differences that are in no one pair of leaves.
  witnesses.emplace_back();
  return Search(reference, candidate, domain, first_column, settings).run(witnesses);
}

}  // namespace kilter::proof
