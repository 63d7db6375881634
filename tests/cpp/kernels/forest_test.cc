#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>

#include "base/floats.h"
#include "base/random.h"
#include "engine/kernels/forest/packed_forest.h"

namespace kilter::kernels {
namespace {

using Method = PackedForest::Method;

struct Recipe {
  const char* name;
  size_t trees;
  uint32_t leaves;
  uint32_t features;
  size_t distinct_values;
  uint32_t targets = 1;
  bool vector_leaves = false;
  Forest::Aggregate aggregate = Forest::Aggregate::kSum;
  bool lopsided = false;
  bool balanced = false;
  bool plain = false;  // only float32 thresholds, as scikit-learn has
};

// Thresholds and inputs come from one pool, so that ties are common. It has clusters of float64
// values that round to one float32, and the values at which float types end.
std::vector<double> make_values(size_t count, Random& random) {
  std::vector<double> values{0,       -0.0,   kInfinity, -kInfinity, 1e300, -1e300, 1e-35,
                             -1e-310, 3.5e38, -0.5,      1,          2,     3.7};
  while (values.size() < count) {
    const double value = (random.uniform() - 0.3) * 20;
    values.insert(values.end(), {value, next_up(value), narrowed(value), next_up(static_cast<float>(value))});
  }
  return values;
}

Forest::Child grow(Forest& forest, const Recipe& recipe, uint32_t leaves, const std::vector<double>& values,
                   Random& random) {
  if (leaves == 1) {
    std::vector<Forest::Vote> votes;
    for (uint32_t target = 0; target < recipe.targets; ++target) {
      const bool votes_for_it =
          recipe.vector_leaves ? random.below(3) != 0 : target == forest.roots.size() % recipe.targets;
      if (votes_for_it) votes.push_back({target, random.uniform() - 0.5});
    }
    return forest.add_leaf(votes);
  }
  Forest::Split split{.threshold = values[random.below(values.size())],
                      .feature = static_cast<uint32_t>(random.below(recipe.features)),
                      .test = random.below(4) == 0 ? Forest::Test::kLess : Forest::Test::kLessEqual};
  // Even features send NaN where zero goes, so that one rank suits it.
  split.missing_left = split.feature % 2 == 0 ? split.threshold > 0 : random.below(2) == 0;
  if (random.below(8) == 0) split.reading = static_cast<Forest::Reading>(random.below(3));
  if (random.below(10) == 0) {
    split.test = Forest::Test::kMember;
    split.set = static_cast<uint32_t>(forest.sets.size());
    std::vector<double>& members = forest.sets.emplace_back();
    for (int code = -3; code < 14; ++code) {
      if (random.below(2) == 0) members.push_back(code == -1 ? -0.5 : code);
    }
  }
  if (recipe.plain) {
    split.threshold = narrowed(split.threshold);
    if (random.below(2) == 0) split.feature = 0;  // so that it has too many to rank
    split.test = Forest::Test::kLessEqual;
    split.reading = Forest::Reading::kPlain;
  }
  uint32_t on_left = recipe.balanced ? leaves / 2 : 1 + random.below(leaves - 1);
  if (recipe.lopsided) on_left = random.below(2) == 0 ? 1 : leaves - 1;
  split.left = grow(forest, recipe, on_left, values, random);
  split.right = grow(forest, recipe, leaves - on_left, values, random);
  forest.splits.push_back(split);
  return static_cast<Forest::Child>(forest.splits.size() - 1);
}

template <class T>
void expect_reference_scores(const std::shared_ptr<const Forest>& forest, const Recipe& recipe,
                             const std::vector<double>& values, Random& random) {
  constexpr size_t kRows = 531;
  std::vector<T> rows(kRows * recipe.features);
  for (T& value : rows)
    value = static_cast<T>(random.below(8) == 0 ? kNan : values[random.below(values.size())]);
  std::vector<double> expected(kRows * recipe.targets);
  forest->start_scores(expected);
  for (size_t row = 0; row < kRows; ++row) {
    for (size_t tree = 0; tree < recipe.trees; ++tree) {
      forest->add_votes(forest->find_leaf(tree, &rows[row * recipe.features]),
                        &expected[row * recipe.targets]);
    }
  }
  forest->finish_scores(expected);

  for (const Method method : {Method::kWalk, Method::kSweep, Method::kFastest}) {
    const auto packed = PackedForest::pack(forest, kDTypeOf<T>, method);
    ASSERT_NE(packed, nullptr);
    for (const auto& [count, threads] :
         {std::pair<size_t, int>{1, 1}, {3, 2}, {65, 1}, {190, 1}, {kRows, 1}, {kRows, 3}}) {
      ThreadPool pool(threads);
      AlignedVector<std::byte> scratch(packed->scratch_bytes(count, threads), std::byte{0xff});
      std::vector<double> scores(count * recipe.targets, kNan);
      packed->score({reinterpret_cast<const std::byte*>(rows.data()), count, recipe.features * sizeof(T)},
                    scores.data(), scratch.data(), pool);
      EXPECT_TRUE(std::equal(scores.begin(), scores.end(), expected.begin()))
          << name_of(kDTypeOf<T>) << ", method " << static_cast<int>(method) << ", " << count << " rows";
    }
  }
}

class PackedForestTest : public testing::TestWithParam<Recipe> {
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(PackedForestTest, EqualsTheReferenceToTheLastBitOnEveryInstructionSet) {
  const Recipe& recipe = GetParam();
  Random random(recipe.leaves);
  const std::vector<double> values = make_values(recipe.distinct_values, random);
  const auto forest = std::make_shared<Forest>(
      Forest{.targets = recipe.targets, .aggregate = recipe.aggregate, .zero_band = 1e-35});
  for (size_t tree = 0; tree < recipe.trees; ++tree) {
    forest->roots.push_back(grow(*forest, recipe, tree % 7 == 6 ? 1 : recipe.leaves, values, random));
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    expect_reference_scores<float>(forest, recipe, values, random);
    expect_reference_scores<double>(forest, recipe, values, random);
  }
}

using enum Forest::Aggregate;

INSTANTIATE_TEST_SUITE_P(Forests, PackedForestTest,
                         testing::Values(Recipe{"no_trees", 0, 2, 1, 20}, Recipe{"only_leaves", 5, 1, 3, 20},
                                         Recipe{"stumps", 33, 2, 2, 20}, Recipe{"ordinary", 120, 31, 37, 60},
                                         Recipe{"full_ranks", 90, 64, 3, 255},
                                         Recipe{"ranks_above_a_byte", 60, 90, 2, 3000},
                                         Recipe{"largest_whole_part", 9, 256, 50, 100},
                                         Recipe{"cut_trees_in_chunks", 150, 264, 300, 100},
                                         Recipe{"many_columns", 40, 200, 5000, 30},
                                         Recipe{"classes", 47, 17, 9, 50, 3},
                                         Recipe{"averaged_vectors", 12, 300, 9, 50, 4, true, kAverage},
                                         Recipe{"minimum", 3, 9, 4, 30, 3, true, kMin},
                                         Recipe{"maximum", 11, 9, 4, 30, 2, false, kMax},
                                         Recipe{.name = "deep",
                                                .trees = 25,
                                                .leaves = 300,
                                                .features = 9,
                                                .distinct_values = 3000,
                                                .plain = true},
                                         Recipe{.name = "deep_classes",
                                                .trees = 14,
                                                .leaves = 200,
                                                .features = 3,
                                                .distinct_values = 3000,
                                                .targets = 3,
                                                .plain = true},
                                         Recipe{.name = "deep_wide_vectors",
                                                .trees = 13,
                                                .leaves = 400,
                                                .features = 300,
                                                .distinct_values = 3000,
                                                .targets = 6,
                                                .vector_leaves = true,
                                                .aggregate = kAverage,
                                                .plain = true},
                                         Recipe{.name = "chains",
                                                .trees = 4,
                                                .leaves = 400,
                                                .features = 20,
                                                .distinct_values = 40,
                                                .lopsided = true},
                                         Recipe{.name = "long_distances",
                                                .trees = 3,
                                                .leaves = 2048,
                                                .features = 90,
                                                .distinct_values = 40,
                                                .balanced = true}),
                         [](const auto& test) { return test.param.name; });

TEST(PackedForest, DeclinesSharingThatWouldUnfoldWithoutEnd) {
  const auto forest = std::make_shared<Forest>();
  Forest::Child below = forest->add_leaf({});
  for (Forest::Child level = 0; level < 60; below = level++)
    forest->splits.push_back({.left = below, .right = below});
  forest->roots = {below};
  EXPECT_EQ(PackedForest::pack(forest, DType::kFloat32), nullptr);
}

}  // namespace
}  // namespace kilter::kernels
