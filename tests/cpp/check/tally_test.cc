#include "check/tally.h"

#include <gmock/gmock.h>

#include "base/floats.h"
#include "check/tolerance.h"

namespace kilter {
namespace {

using testing::Field;
using testing::Optional;

Tolerance half(const OutputPair& /*pair*/) { return {.rtol = 0, .atol = 0.5}; }

TEST(Agrees, FollowsTheToleranceOfTheReference) {
  const Tolerance tolerance{.rtol = 0.5, .atol = 1};
  EXPECT_TRUE(agrees(4, 7, tolerance));
  EXPECT_FALSE(agrees(4, next_up(7.0), tolerance));
  EXPECT_TRUE(agrees(4, 1, tolerance));
  EXPECT_FALSE(agrees(1, 4, tolerance));
}

TEST(Agrees, NanAndInfinityOnlyWithThemselves) {
  EXPECT_TRUE(agrees(kNan, kNan, {}));
  EXPECT_TRUE(agrees(kInfinity, kInfinity, {}));
  EXPECT_FALSE(agrees(kNan, 0, {}));
  EXPECT_FALSE(agrees(0, kNan, {}));
  EXPECT_FALSE(agrees(kInfinity, 1e300, {}));
  EXPECT_FALSE(agrees(kInfinity, -kInfinity, {}));
}

TEST(Tally, SumsOverChunksAndCountsARowOnce) {
  Tally tally(RowOrigin::kUser, std::nullopt);
  tally.add({{"a", false, {0, 0, 0, 0}, {1, 1, 0.25, 0}}, {"b", false, {0, 0}, {1, 0}}}, 2, half);
  tally.add({{"a", false, {0, 0}, {0, 0}}, {"b", false, {5}, {2}}}, 1, half);
  const Evidence& evidence = tally.evidence();
  EXPECT_EQ(evidence.scores.rows, 3);
  EXPECT_EQ(evidence.scores.rows_above_tolerance, 2);
  EXPECT_EQ(evidence.scores.rows_above_1e5, 3);
  EXPECT_EQ(evidence.scores.max_abs, 3);
  EXPECT_DOUBLE_EQ(evidence.scores.mean_abs(), 6.25 / 9);
  EXPECT_EQ(evidence.outputs.at(0).rows_above_tolerance, 1);
  EXPECT_EQ(evidence.outputs.at(1).rows_above_tolerance, 2);
  EXPECT_THAT(tally.worst(),
              Optional(testing::AllOf(Field(&WorstValue::row, 2), Field(&WorstValue::output, "b"))));
}

TEST(Tally, TakesAOneSidedNanAsInfinitelyFar) {
  Tally tally(RowOrigin::kUser, std::nullopt);
  tally.add({{"y", false, {kNan}, {kNan}}}, 1, half);
  EXPECT_FALSE(tally.saw_number());
  tally.add({{"y", false, {kInfinity}, {kInfinity}}}, 1, half);
  EXPECT_EQ(tally.evidence().scores.max_abs, 0);
  tally.add({{"y", false, {1}, {kNan}}}, 1, half);
  EXPECT_EQ(tally.evidence().scores.max_abs, kInfinity);
  EXPECT_EQ(tally.evidence().scores.rows_above_tolerance, 1);
}

TEST(Tally, CountsFlipsWithoutFailingOnThem) {
  Tally tally(RowOrigin::kUser, 0.25);
  // Only the second class counts at the cut-off: the second row crosses it in the first class.
  tally.add({{"p", false, {0.8, 0.2, 0.3, 0.7}, {0.7, 0.3, 0.2, 0.8}}, {"label", true, {0, 0}, {0, 1}}}, 2,
            half);
  EXPECT_EQ(tally.evidence().cutoff_flips, 1);
  EXPECT_EQ(tally.evidence().label_flips, 1);
  EXPECT_EQ(tally.evidence().scores.rows_above_tolerance, 0);
  EXPECT_FALSE(tally.worst());
}

}  // namespace
}  // namespace kilter
