#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kilter {

// Decision trees in one form for every source. Converters write it, the engine runs it, and
// `check` aims rows at it.
struct Forest {
  // A split's index, or ~index of a leaf.
  using Child = int32_t;

  // What sends a value left.
  enum class Test : uint8_t { kLessEqual, kLess, kMember };

  // What happens to a value before the test.
  enum class Reading : uint8_t {
    kPlain,
    kTruncated,      // rounded toward zero; an infinity is missing
    kZeroIsMissing,  // missing if its magnitude is at most zero_band
  };

  enum class Aggregate : uint8_t { kSum, kAverage, kMin, kMax };

  struct Split {
    double threshold = 0;
    Child left = 0;
    Child right = 0;
    uint32_t feature = 0;
    uint32_t set = 0;  // for kMember: an index into `sets`
    Test test = Test::kLessEqual;
    Reading reading = Reading::kPlain;
    bool missing_left = false;
  };

  struct Vote {
    uint32_t target = 0;
    double weight = 0;
  };

  static bool is_leaf(Child child) { return child < 0; }
  static uint32_t leaf_index(Child child) { return static_cast<uint32_t>(~child); }

  size_t leaf_count() const { return vote_ends.size(); }
  std::span<const Vote> votes_of(uint32_t leaf) const {
    const uint32_t begin = leaf == 0 ? 0 : vote_ends[leaf - 1];
    return {votes.data() + begin, vote_ends[leaf] - begin};
  }
  Child add_leaf(std::span<const Vote> leaf_votes);

  // One more than the highest feature that a split reads.
  uint32_t features_needed() const;

  // The value that a test sees: NaN when missing.
  double read(Reading reading, double value) const;
  bool goes_left(const Split& split, double value) const;

  template <class T>
  uint32_t find_leaf(size_t tree, const T* row) const {
    Child at = roots[tree];
    while (!is_leaf(at)) {
      const Split& split = splits[at];
      at = goes_left(split, static_cast<double>(row[split.feature])) ? split.left : split.right;
    }
    return leaf_index(at);
  }

  // A row's scores are started, given one leaf of each tree in order, then finished.
  void start_scores(std::span<double> scores) const;
  void add_votes(uint32_t leaf, double* scores) const;
  void finish_scores(std::span<double> scores) const;

  // Throws if an index is out of range or a tree has a cycle. Trees may share subtrees.
  void validate() const;

  // Each split that a root reaches, once, after its children. Throws as validate() does.
  std::vector<Child> bottom_up() const;

  // Whether unfolding shared subtrees leaves the forest of about the same size.
  bool unfolds_compactly() const;

  std::vector<Child> roots;
  std::vector<Split> splits;
  std::vector<std::vector<double>> sets;  // each sorted, without NaN
  std::vector<Vote> votes;
  std::vector<uint32_t> vote_ends;  // per leaf
  uint32_t targets = 1;
  Aggregate aggregate = Aggregate::kSum;
  double zero_band = 0;
};

}  // namespace kilter
