#include "proof/proof.h"

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <functional>

#include "base/floats.h"
#include "base/random.h"
#include "proof/source_formula.h"

namespace kilter {
namespace {

using Outcome = ForestProof::Outcome;
using Reading = Forest::Reading;
using Kind = ForestFormula::Term::Kind;
using testing::HasSubstr;

constexpr size_t kFeatures = 2;
constexpr double kBand = 1e-35;

Forest::Child add_leaf(Forest& forest, double weight) {
  const Forest::Vote vote{0, weight};
  return forest.add_leaf({&vote, 1});
}

Forest::Child add_split(Forest& forest, const Forest::Split& split) {
  forest.splits.push_back(split);
  return static_cast<Forest::Child>(forest.splits.size() - 1);
}

void add_stump(Forest& forest, Forest::Split split, double left, double right) {
  split.left = add_leaf(forest, left);
  split.right = add_leaf(forest, right);
  forest.roots.push_back(add_split(forest, split));
}

Forest stump(const Forest::Split& split, double left = 1, double right = 2) {
  Forest forest;
  add_stump(forest, split, left, right);
  return forest;
}

ForestFormula formula(const Forest& forest, DType type = DType::kFloat64, Link link = Link::kIdentity,
                      double scale = 1) {
  return formula_of({.scale = scale, .link = link}, std::make_shared<const Forest>(forest), type);
}

ForestProof compare(const ForestFormula& a, const ForestFormula& b, size_t features = kFeatures) {
  return prove(a, b, {.features = features});
}

constexpr auto kThresholds = std::to_array<double>(
    {-kInfinity, -FLT_MAX, -1, -0.5, -kBand, 0, kBand, 0.1, 1, 2, 2.5, 3, 0x1p24, FLT_MAX, 1e300, kInfinity});
constexpr auto kMembers = std::to_array<double>({-1, 0, 0.1, 1, 2, 3, 0x1p24, kInfinity});

// Every value at which a split made of those numbers can change its mind, and its neighbours.
std::vector<double> telling_values(DType type) {
  std::vector<double> values;
  for (const double number : kThresholds) {
    for (const double whole :
         {number - 1, number, number + 1, std::trunc(number) - 1, std::trunc(number) + 1}) {
      const float near = static_cast<float>(whole);
      for (const float single : {next_down(near), near, next_up(near)}) {
        values.insert(values.end(), {next_down(single), single, next_up(single)});
        if (type == DType::kFloat32) continue;
        // Narrowing turns half way between two float32 values.
        const double half = std::isinf(next_up(single)) || std::isinf(single)
                                ? std::copysign(0x1.ffffffp127, single)
                                : (double{single} + next_up(single)) / 2;
        for (const double wide : {whole, half, double{single}})
          values.insert(values.end(), {next_down(wide), wide, next_up(wide)});
      }
    }
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  values.insert(values.end(), {kNan, -0.0});
  return values;
}

void draw_test(Forest& forest, Forest::Split& split, Random& random) {
  split.threshold = kThresholds[random.below(kThresholds.size())];
  split.test = static_cast<Forest::Test>(random.below(3));
  split.reading = static_cast<Reading>(random.below(3));
  split.missing_left = random.below(2) == 0;
  split.set = static_cast<uint32_t>(forest.sets.size());
  std::ranges::copy_if(kMembers, std::back_inserter(forest.sets.emplace_back()),
                       [&](double /*member*/) { return random.below(3) == 0; });
}

// Leaves are powers of two, so that no differences cancel.
Forest small_forest(Random& random) {
  Forest forest{.zero_band = kBand};
  const std::function<Forest::Child(int)> grow = [&](int depth) {
    if (depth == 0) return add_leaf(forest, std::ldexp(1, static_cast<int>(forest.leaf_count())) / 256);
    Forest::Split split{.feature = static_cast<uint32_t>(random.below(kFeatures))};
    draw_test(forest, split, random);
    split.left = grow(depth - 1);
    split.right = grow(static_cast<int>(random.below(depth)));
    return add_split(forest, split);
  };
  for (int tree = 0; tree < 2; ++tree) forest.roots.push_back(grow(2 + tree));
  return forest;
}

void mutate(Forest& forest, Random& random) {
  Forest::Split& split = forest.splits[random.below(forest.splits.size())];
  const auto single = static_cast<float>(split.threshold);
  switch (random.below(8)) {
    case 0: split.threshold = next_up(split.threshold); break;
    case 1: split.threshold = next_down(split.threshold); break;
    case 2: split.threshold = next_up(single); break;
    case 3: split.threshold = round_down<float>(split.threshold); break;
    case 4: split.missing_left = !split.missing_left; break;
    case 5: split.reading = static_cast<Reading>(random.below(3)); break;
    case 6: split.test = static_cast<Forest::Test>(random.below(3)); break;
    default: break;
  }
}

double sum_of(const ForestFormula& model, std::vector<double> row) {
  const auto& [forest, narrows] = model.parts[0];
  for (double& value : row) value = narrows ? narrowed(value) : value;
  double sum = 0;
  for (size_t tree = 0; tree < forest->roots.size(); ++tree)
    sum += forest->votes[forest->find_leaf(tree, row.data())].weight;
  return sum;
}

// Of values that every split of both models treats alike, one is enough.
std::vector<double> one_of_each_kind(const std::vector<double>& values, const ForestFormula& a,
                                     const ForestFormula& b) {
  std::map<std::vector<bool>, double> kinds;
  for (const double value : values) {
    std::vector<bool> ways;
    for (const auto& [forest, narrows] : {a.parts[0], b.parts[0]}) {
      for (const Forest::Split& split : forest->splits)
        ways.push_back(forest->goes_left(split, narrows ? narrowed(value) : value));
    }
    kinds[ways] = value;
  }
  std::vector<double> chosen;
  chosen.reserve(kinds.size());
  for (const auto& [ways, value] : kinds) chosen.push_back(value);
  return chosen;
}

TEST(Proof, AgreesWithBruteForce) {
  Random random(1);
  int proved = 0;
  constexpr int kRounds = 3000;
  const std::array values = {telling_values(DType::kFloat32), telling_values(DType::kFloat64)};
  for (int round = 0; round < kRounds; ++round) {
    const Forest original = small_forest(random);
    Forest changed = original;
    mutate(changed, random);
    const bool wide = round % 3 > 0;
    const ForestFormula a = formula(original);
    ForestFormula b = formula(changed, wide ? DType::kFloat64 : DType::kFloat32);
    b.parts[0].narrows_input = round % 6 == 1;

    double widest = 0;
    bool over_tolerance = false;
    const std::vector<double> kinds = one_of_each_kind(values[wide], a, b);
    for (const double x : kinds) {
      for (const double y : kinds) {
        const double gap = std::abs(sum_of(a, {x, y}) - sum_of(b, {x, y}));
        widest = std::max(widest, gap);
        over_tolerance |= gap > 1e-5 * (1 + sum_of(a, {x, y}));
      }
    }
    const ForestProof proof = compare(a, b);
    ASSERT_EQ(proof.outcome, widest == 0 ? Outcome::kProved : Outcome::kDiffers) << round << proof.reason;
    ASSERT_EQ(!proof.row.empty(), over_tolerance) << round;
    proved += widest == 0;
    if (proof.row.empty()) continue;
    ASSERT_NE(sum_of(a, proof.row), sum_of(b, proof.row)) << round;
    for (const double value : proof.row) ASSERT_TRUE(wide || std::isnan(value) || narrowed(value) == value);
  }
  EXPECT_GT(proved, kRounds / 4);
  EXPECT_LT(proved, kRounds * 3 / 4);
}

TEST(Proof, TakesASetForAChainOfTestsWithCopiedLeaves) {
  Forest set = stump({.test = Forest::Test::kMember});
  set.sets = {{1, 4, 6}};
  Forest chain;
  Forest::Child rest = add_leaf(chain, 2);
  for (const double member : {6, 1, 4}) {
    chain.sets.push_back({member});
    rest = add_split(chain, {.left = add_leaf(chain, 1),
                             .right = rest,
                             .set = static_cast<uint32_t>(chain.sets.size() - 1),
                             .test = Forest::Test::kMember});
  }
  chain.roots = {rest};
  EXPECT_EQ(compare(formula(set), formula(chain)).outcome, Outcome::kProved);
  set.splits[0].reading = Reading::kTruncated;
  const ForestProof proof = compare(formula(set), formula(chain));
  ASSERT_EQ(proof.row.size(), kFeatures);
  EXPECT_NE(proof.row[0], std::trunc(proof.row[0]));
}

TEST(Proof, SeesAMovedSplitBetweenEqualLeaves) {
  Forest forest = stump({.threshold = 1}, 5, 5);
  forest.roots = {add_split(forest, {.left = forest.roots[0], .right = add_leaf(forest, 7), .feature = 1})};
  Forest moved = forest;
  moved.splits[0].threshold = next_up(1.0);
  const ForestProof proof = compare(formula(forest), formula(moved));
  EXPECT_EQ(proof.outcome, Outcome::kDiffers);
  EXPECT_EQ(proof.reason, "tree 0 routes some inputs differently");
  EXPECT_TRUE(proof.row.empty());
}

TEST(Proof, GivesNoRowWhereDifferencesCancel) {
  const auto opposed = [](double threshold) {
    Forest forest = stump({.threshold = threshold}, 1, 2);
    add_stump(forest, {.threshold = threshold}, 2, 1);
    return formula(forest);
  };
  const ForestProof proof = compare(opposed(1), opposed(2));
  EXPECT_EQ(proof.outcome, Outcome::kDiffers);
  EXPECT_TRUE(proof.row.empty());
}

TEST(Proof, SteersOtherTreesOutOfSaturation) {
  constexpr uint32_t kOthers = 30;
  const auto saturated = [](double threshold) {
    Forest forest = stump({.threshold = threshold}, 0, 0.1);
    for (uint32_t other = 1; other <= kOthers; ++other)
      add_stump(forest, {.threshold = 5, .feature = other}, 40, 0);
    return formula(forest, DType::kFloat64, Link::kSigmoid);
  };
  const ForestProof proof = compare(saturated(1), saturated(next_up(1.0)), kOthers + 1);
  ASSERT_EQ(proof.row.size(), kOthers + 1);
  EXPECT_EQ(proof.row[0], next_up(1.0));
  EXPECT_THAT(std::span(proof.row).subspan(1), testing::Each(testing::Not(testing::Le(5))));
}

TEST(Proof, CoversWhatFollowsTheTrees) {
  const Forest forest = stump({});
  const ForestFormula plain = formula(forest, DType::kFloat64, Link::kSigmoid);
  ForestFormula shifted = plain;
  shifted.terms[0].number = 3e-6;
  ForestFormula flipped = plain;
  flipped.scores = {flipped.add({Kind::kSub, DType::kFloat64, flipped.add({.number = 1}), plain.scores[0]})};
  ForestFormula twice = plain;
  twice.scores = {twice.add({Kind::kSigmoid, DType::kFloat64, plain.scores[0]})};
  EXPECT_EQ(compare(plain, plain).outcome, Outcome::kProved);
  EXPECT_EQ(compare(plain, shifted).reason, "the base scores differ");
  EXPECT_EQ(compare(plain, flipped).reason, "the steps after the link differ");
  EXPECT_EQ(compare(plain, formula(forest, DType::kFloat64, Link::kExp)).reason, "the links differ");
  EXPECT_EQ(compare(plain, formula(forest, DType::kFloat64, Link::kSigmoid, 1.000001)).outcome,
            Outcome::kDiffers);
  EXPECT_EQ(compare(plain, twice).outcome, Outcome::kUndecided);
  EXPECT_THAT(compare(plain, formula(stump({}, 1, kInfinity))).reason, HasSubstr("not a finite number"));
  EXPECT_THAT(compare(plain, formula(stump({}, 1, 100), DType::kFloat32, Link::kExp)).reason,
              HasSubstr("overflow"));
}

TEST(Proof, BoundsFloat32SumsInEitherOrderAndTheLink) {
  Random random(2);
  for (const Link link : {Link::kIdentity, Link::kExp, Link::kSignedSquare}) {
    Forest wide;
    Forest narrow;
    // Each of the small leaves is lost when it is added to the first.
    std::vector<double> leaves = {4};
    while (leaves.size() < 500) leaves.push_back(0x1p-22 * (0.9 + random.uniform() / 11));
    double exact = 0;
    float forward = 0;
    for (const double leaf : leaves) {
      add_stump(wide, {}, leaf, 0);
      add_stump(narrow, {}, narrowed(leaf), 0);
      exact += leaf;
      forward += static_cast<float>(leaf);
    }
    const auto linked = [&](double s) {
      return link == Link::kExp ? std::exp(s) : link == Link::kIdentity ? s : s * s;
    };
    const ForestProof proof =
        compare(formula(wide, DType::kFloat64, link), formula(narrow, DType::kFloat32, link));
    ASSERT_EQ(proof.outcome, Outcome::kProved);
    EXPECT_GE(proof.bound, linked(exact) - linked(forward));
    EXPECT_LE(proof.bound, 1.5 * (linked(exact) - linked(forward)));
    EXPECT_FALSE(proof.within_tolerance);
  }
}

TEST(Proof, GivesUpOnSharedSubtreesWithEndlessPaths) {
  constexpr uint32_t kDepth = 60;
  Forest forest;
  std::array below = {add_leaf(forest, 1), add_leaf(forest, 2)};
  for (uint32_t feature = 0; feature < kDepth; ++feature) {
    below = {add_split(forest, {.left = below[0], .right = below[1], .feature = feature}),
             add_split(forest, {.left = below[1], .right = below[0], .feature = feature})};
  }
  forest.roots = {below[0]};
  const ForestProof proof = compare(formula(forest), formula(forest), kDepth);
  EXPECT_EQ(proof.outcome, Outcome::kUndecided);
  EXPECT_THAT(proof.reason, HasSubstr("too intricate"));
}

TEST(Proof, WalksAVeryDeepTree) {
  Forest forest;
  Forest::Child rest = add_leaf(forest, 0);
  for (int i = 100'000; i > 0; --i)
    rest =
        add_split(forest, {.threshold = static_cast<double>(i), .left = add_leaf(forest, i), .right = rest});
  forest.roots = {rest};
  EXPECT_EQ(compare(formula(forest), formula(forest)).outcome, Outcome::kProved);
}

}  // namespace
}  // namespace kilter
