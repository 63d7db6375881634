#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "base/floats.h"
#include "probes/coverage.h"
#include "probes/forests.h"
#include "probes/plausible_rows.h"
#include "probes/widening.h"

namespace kilter {
namespace {

using testing::Contains;
using testing::Each;
using testing::IsNan;
using testing::IsSupersetOf;

std::vector<double> values_for(const Forest& forest, DType precision = DType::kFloat64) {
  SplitRows rows({&forest}, {.features = 1, .precision = precision});
  return to_vector<double>(all_rows(rows));
}

size_t rows_that_differ(const Forest& a, const Forest& b, const Tensor& rows) {
  size_t count = 0;
  for (int64_t row = 0; row < rows.shape()[0]; ++row) {
    const double* values = rows.data<double>() + row * rows.shape()[1];
    bool differs = false;
    for (size_t tree = 0; tree < a.roots.size(); ++tree) {
      differs |= a.votes[a.find_leaf(tree, values)].weight != b.votes[b.find_leaf(tree, values)].weight;
    }
    count += differs ? 1 : 0;
  }
  return count;
}

TEST(SplitRows, TriesTheEdgesOfAThreshold) {
  const Forest forest = stump({.threshold = 0.1});
  const std::vector<double> values = values_for(forest);
  EXPECT_THAT(values, IsSupersetOf<double>({0.1, next_up(0.1), next_down(0.1), 0.1F, next_down(0.1F), 0}));
  EXPECT_THAT(values, Contains(IsNan()));
  const std::vector<double> narrow = values_for(forest, DType::kFloat32);
  EXPECT_THAT(narrow, IsSupersetOf<double>({0.1F, next_down(0.1F)}));
  for (const double value : narrow) EXPECT_TRUE(std::isnan(value) || value == narrowed(value));
}

TEST(SplitRows, TriesCategoriesAndTheZeroBand) {
  Forest sets = stump({.test = Forest::Test::kMember, .reading = Forest::Reading::kTruncated});
  sets.sets = {{0, 3, 6}};
  EXPECT_THAT(values_for(sets), IsSupersetOf<double>({0, 3, 6, 1, 7, -1, -0.5, 6.7}));
  Forest zeros = stump({.threshold = 2, .reading = Forest::Reading::kZeroIsMissing});
  zeros.zero_band = 1e-35;
  EXPECT_THAT(values_for(zeros), IsSupersetOf<double>({0, 1e-35, -1e-35, next_up(1e-35), next_down(-1e-35)}));
}

TEST(SplitRows, StaysOrdinaryAtAnEnormousThreshold) {
  for (const double threshold : {1e300, kInfinity}) {
    const std::vector<double> values = values_for(stump({.threshold = threshold}));
    EXPECT_THAT(values, Contains(IsNan()));
    for (const double value : values) EXPECT_FALSE(std::abs(value) > 100);
  }
}

TEST(SplitRows, PutsARowOnEveryThresholdAndPacksThem) {
  const Forest forest = random_forest(40, 5, 30, 1);
  SplitRows builder({nullptr, &forest}, {.features = 30});
  const Tensor rows = all_rows(builder);
  std::set<Forest::Child> hit;
  for (int64_t row = 0; row < rows.shape()[0]; ++row) {
    for (Forest::Child at : forest.roots) {
      while (!Forest::is_leaf(at)) {
        const Forest::Split& split = forest.splits[at];
        const double value = rows.data<double>()[row * 30 + split.feature];
        if (value == split.threshold) hit.insert(at);
        at = forest.goes_left(split, value) ? split.left : split.right;
      }
    }
  }
  EXPECT_EQ(hit.size(), 40 * 31);
  EXPECT_EQ(builder.splits_aimed_at(), 40 * 31);
  EXPECT_EQ(builder.split_count(), 40 * 31);
  EXPECT_FALSE(builder.stopped_early());
  EXPECT_LT(rows.shape()[0], 2 * 40 * 31) << "each split has about seven probes";
}

TEST(SplitRows, DependOnTheSeedAndNotOnThePieces) {
  const Forest forest = random_forest(5, 3, 4, 2);
  const auto bytes = [&](uint64_t seed, size_t piece) {
    SplitRows builder({&forest}, {.features = 4, .seed = seed});
    const Tensor rows = all_rows(builder, piece);
    return std::string(rows.data<char>(), rows.byte_size());
  };
  EXPECT_EQ(bytes(1, 7), bytes(1, 1000));
  EXPECT_NE(bytes(1, 7), bytes(2, 7));
}

TEST(SplitRows, AimTheFirstRowAtADifference) {
  const Forest reference = random_forest(50, 6, 10, 3);
  std::vector<Forest> candidates(3, reference);
  candidates[0].splits[700].threshold = next_up(reference.splits[700].threshold);
  candidates[1].splits[62].missing_left = !reference.splits[62].missing_left;
  candidates[2].votes[900].weight += 0.01;
  for (const Forest& candidate : candidates) {
    SplitRows rows({&reference, &candidate}, {.features = 10});
    EXPECT_EQ(rows_that_differ(reference, candidate, rows.next(1)), 1);
  }
}

TEST(SplitRows, AimAtSplitsThatOnlyTheCandidateHas) {
  const Forest reference = stump({.threshold = 1});
  const Forest candidate = stump({.threshold = 7.25, .feature = 1});
  SplitRows rows({&reference, &candidate}, {.features = 2});
  EXPECT_THAT(to_vector<double>(all_rows(rows)), IsSupersetOf({1.0, 7.25}));
  EXPECT_EQ(rows.split_count(), 2);
}

TEST(SplitRows, FillFreeFeaturesFromRealRows) {
  const Forest forest = stump({.threshold = 1});
  SplitRows rows({&forest}, {.features = 2, .real_rows = Tensor::of<float>({1, 2}, {5, 77})});
  EXPECT_EQ(rows.next(1).data<double>()[1], 77);
}

TEST(SplitRows, NeedAForestButNoSplit) {
  EXPECT_EQ(SplitRows({nullptr}, {.features = 2}).next(5).shape(), Shape({0, 2}));
  Forest forest;
  forest.roots.push_back(add_leaf(forest, 1));
  EXPECT_EQ(SplitRows({&forest}, {.features = 2}).next(5).shape(), Shape({5, 2}));
}

TEST(SplitRows, EndOnTheBudgetInADeepTreeOfSharedSubtrees) {
  Forest forest;
  Forest::Child below = add_leaf(forest, 1);
  for (int i = 0; i < 200'000; ++i)
    below = add_split(forest, {.threshold = 1.0 * i, .left = below, .right = below});
  forest.roots.push_back(below);
  const Forest copy = forest;
  SplitRows rows({&forest, &copy}, {.features = 1});
  BranchCoverage coverage(forest);
  coverage.add(all_rows(rows));
  EXPECT_TRUE(rows.stopped_early());
  EXPECT_LT(rows.splits_aimed_at(), rows.split_count());
  EXPECT_GE(coverage.reached(), 200'000);
}

TEST(BranchCoverage, CountsEachBranchOnce) {
  Forest forest = stump({.threshold = 1, .feature = 1});
  forest.roots = {add_split(forest, {.threshold = 0, .left = 0, .right = add_leaf(forest, 3)})};
  BranchCoverage coverage(forest);
  EXPECT_EQ(coverage.total(), 4);
  coverage.add(Tensor::of<float>({3, 2}, {0, 0, -1, 1, 5, 5}));
  EXPECT_EQ(coverage.reached(), 3);
  coverage.add(Tensor::of<double>({2, 2}, {0, 2, 0, 2}));
  EXPECT_EQ(coverage.reached(), 4);
  EXPECT_THROW(coverage.add(Tensor::of<double>({1, 1}, {0})), Error);
}

TEST(PlausibleRows, ReachMostBranches) {
  const Forest forest = random_forest(20, 3, 8, 4);
  const Tensor rows = plausible_rows(forest, 9, 500, 1);
  EXPECT_EQ(rows.shape(), Shape({500, 9}));
  EXPECT_THAT(to_vector<double>(rows), Each(testing::DoubleNear(0, 10)));
  BranchCoverage coverage(forest);
  coverage.add(rows);
  EXPECT_GT(coverage.reached(), coverage.total() * 9 / 10);
}

TEST(Widening, MakesTheSourceRouteAsItsRoundedCopy) {
  Forest source = random_forest(20, 4, 5, 5);
  source.splits[14].feature = source.splits[29].feature = 0;  // two roots, which round up to one float32
  source.splits[14].threshold = 0.1;
  source.splits[29].threshold = next_up(0.1);
  Forest rounded = source;
  for (Forest::Split& split : rounded.splits) split.threshold = narrowed(split.threshold);
  SplitRows builder({&source, &rounded}, {.features = 5, .precision = DType::kFloat32});
  const Tensor rows = all_rows(builder);
  ASSERT_GT(rows_that_differ(source, rounded, rows), 0);
  const Tensor wide = Widening(source).apply(rows);
  for (int64_t at = 0; at < rows.size(); at += 5) {
    for (size_t tree = 0; tree < source.roots.size(); ++tree) {
      ASSERT_EQ(source.find_leaf(tree, wide.data<double>() + at),
                rounded.find_leaf(tree, rows.data<double>() + at));
    }
  }
}

}  // namespace
}  // namespace kilter
