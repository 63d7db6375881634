#include <gmock/gmock.h>

#include "kilter/error.h"
#include "pairing/output_pairing.h"

namespace kilter {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Doubles = std::vector<double>;
using Integers = std::vector<int64_t>;
using Texts = std::vector<std::string>;

Value scores(const Shape& shape, const Doubles& values) { return {.tensor = Tensor::of(shape, values)}; }

Pairing pair(const Answer& reference, const Answer& candidate) {
  return OutputPairing().pair(reference, candidate);
}

TEST(Pairing, GoesByNameWhateverTheOrder) {
  const Pairing pairing =
      pair({{"a", "b"}, {scores({1}, {1}), scores({1}, {2})}},
           {{"b", "extra", "a"}, {scores({1}, {20}), scores({1}, {0}), scores({1}, {10})}});
  ASSERT_EQ(pairing.pairs.size(), 2);
  EXPECT_THAT(pairing.pairs[0].candidate, ElementsAre(10));
  EXPECT_THAT(pairing.pairs[1].candidate, ElementsAre(20));
  EXPECT_EQ(pairing.mismatch, "");
}

TEST(Pairing, TakesLoneOutputsAndAColumnForAVector) {
  const Pairing pairing = pair({{"y"}, {scores({2}, {1, 2})}}, {{"z"}, {scores({2, 1}, {3, 4})}});
  ASSERT_EQ(pairing.pairs.size(), 1);
  EXPECT_THAT(pairing.pairs[0].candidate, ElementsAre(3, 4));
  EXPECT_EQ(pairing.mismatch, "");
}

TEST(Pairing, RefusesToGuess) {
  const Value one = scores({1}, {1});
  EXPECT_THROW(pair({{"y"}, {one}}, {{"a", "b"}, {one, one}}), Error);
  EXPECT_THROW(pair({{"a", "b"}, {one, one}}, {{"y"}, {one}}), Error);
}

TEST(Pairing, ReportsAMissingOutputAndAnotherShape) {
  const Value one = scores({1}, {1});
  EXPECT_THAT(pair({{"a", "b"}, {one, one}}, {{"a"}, {one}}).mismatch, HasSubstr("'b'"));
  const Doubles six = {1, 2, 3, 4, 5, 6};
  EXPECT_THAT(pair({{"y"}, {scores({2, 3}, six)}}, {{"y"}, {scores({3, 2}, six)}}).mismatch,
              HasSubstr("[3, 2]"));
}

TEST(Pairing, SetsOneProbabilityBesideTheLastOfTwoThatSumToOne) {
  const Answer single{{"p"}, {scores({2, 1}, {0.25, 0.5})}};
  const Pairing good = pair(single, {{"p"}, {scores({2, 2}, {0.75, 0.25, 0.5, 0.5})}});
  EXPECT_THAT(good.pairs.at(0).candidate, ElementsAre(0.25, 0.5));
  EXPECT_EQ(good.mismatch, "");

  const Answer negated{{"p"}, {scores({2, 2}, {-0.25, 0.25, -0.5, 0.5})}};
  EXPECT_THAT(pair(single, negated).mismatch, HasSubstr("complement"));
  EXPECT_THAT(pair(negated, single).mismatch, HasSubstr("complement"));
}

TEST(Pairing, ReadsMapsInTheOrderOfTheClassesAndLabelsWithThem) {
  const Answer source{.names = {"probabilities"},
                      .values = {scores({2, 3}, {0.7, 0.2, 0.1, 0.1, 0.2, 0.7})},
                      .implies_label = true};
  const Value maps{ValueKind::kMaps, Tensor::of({2, 3}, Doubles{0.2, 0.1, 0.7, 0.2, 0.7, 0.1}),
                   Tensor::of(Texts{"a", "b", "c"})};
  const Answer exported{{"output_label", "output_probability"},
                        {{.tensor = Tensor::of(Texts{"c", "a"})}, maps},
                        Tensor::of(Texts{"c", "a", "b"})};
  const Pairing pairing = pair(source, exported);
  ASSERT_EQ(pairing.pairs.size(), 2);
  EXPECT_EQ(pairing.pairs[0].candidate, pairing.pairs[0].reference);
  EXPECT_TRUE(pairing.pairs[1].is_label);
  EXPECT_THAT(pairing.pairs[1].candidate, ElementsAre(0, 1));  // the second row's likeliest class is "b"
}

TEST(Pairing, LetsLabelsDecideWhereThereAreNoScores) {
  const Pairing pairing = pair({{"label"}, {{.tensor = Tensor::of(Integers{1, 1'000'000})}}},
                               {{"label"}, {{.tensor = Tensor::of(Integers{1, 1'000'001})}}});
  EXPECT_FALSE(pairing.pairs.at(0).is_label);
  EXPECT_THAT(pairing.pairs[0].candidate, ElementsAre(0, 1));
}

}  // namespace
}  // namespace kilter
