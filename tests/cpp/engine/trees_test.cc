#include <fmt/format.h>

#include <cmath>

#include "base/floats.h"
#include "engine/models.h"

namespace kilter::test {
namespace {

using testing::ElementsAre;

constexpr std::string_view kStump =
    R"(nodes_treeids=[0, 0, 0], nodes_nodeids=[0, 1, 2], nodes_featureids=[0, 0, 0],
    nodes_truenodeids=[1, 0, 0], nodes_falsenodeids=[2, 0, 0], nodes_values=[1.0, 0.0, 0.0])";

std::string regressor(std::string_view mode, std::string_view extra = "n_targets=1",
                      std::string_view nodes = kStump) {
  return model(fmt::format(R"((float[N, 1] x) => (float[N, 1] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor<{},
      nodes_modes=["{}", "LEAF", "LEAF"], target_treeids=[0, 0], target_nodeids=[1, 2], target_ids=[0, 0],
      target_weights=[1.0, 0.0], {}>(x) }})",
                           nodes, mode, extra));
}

std::string classifier(std::string_view ids, std::string_view weights, std::string_view transform) {
  return model(fmt::format(R"((float[N, 1] x) => (string[N] label, float[N, 2] y) {{
      label, y = ai.onnx.ml.TreeEnsembleClassifier<{}, nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
      class_treeids=[0, 0], class_nodeids=[1, 2], class_ids=[{}], class_weights=[{}], post_transform="{}",
      classlabels_strings=["no", "yes"]>(x) }})",
                           kStump, ids, weights, transform));
}

// Three stumps on "x is 3 or 6". The first two vote for target 0 and the last for target 1; none for
// target 2.
std::string ensemble(std::string_view extra, std::string_view input = "x") {
  return fmt::format(
      R"(y = ai.onnx.ml.TreeEnsemble<n_targets=3, tree_roots=[0, 1, 2], nodes_featureids=[0, 0, 0],
      nodes_modes=uint8[3] {{6, 6, 0}}, nodes_splits=double[3] {{0, 0, 0}}, membership_values=double[6] {{6, 3, nan, 3, 6, nan}},
      nodes_trueleafs=[1, 1, 1], nodes_falseleafs=[1, 1, 1], nodes_truenodeids=[0, 2, 4], nodes_falsenodeids=[1, 3, 4],
      leaf_targetids=[0, 0, 0, 0, 1], leaf_weights=double[5] {{0.25, -1, 0.725, -2, 0.5}}, {}>({}))",
      extra, input);
}

std::string on_doubles(const std::string& nodes) {
  return model("(double[N, 1] x) => (double[N, 3] y) {" + nodes + "}", 13, 5);
}

TEST(Trees, EachModeComparesAsItsNameSaysAndNanFollowsItsFlag) {
  const Tensor x = floats({4, 1}, {next_down(1.0F), 1, next_up(1.0F), NAN});
  for (const auto& [mode, sides] :
       std::vector<std::pair<std::string, std::vector<float>>>{{"BRANCH_LEQ", {1, 1, 0}},
                                                               {"BRANCH_LT", {1, 0, 0}},
                                                               {"BRANCH_GTE", {0, 1, 1}},
                                                               {"BRANCH_GT", {0, 0, 1}},
                                                               {"BRANCH_EQ", {0, 1, 0}},
                                                               {"BRANCH_NEQ", {1, 0, 1}}}) {
    for (const int flag : {0, 1}) {
      SCOPED_TRACE(mode);
      expect_near(
          run(regressor(mode, fmt::format("nodes_missing_value_tracks_true=[{}, 0, 0]", flag)), {x})[0],
          floats({4, 1}, {sides[0], sides[1], sides[2], static_cast<float>(flag)}));
    }
  }
}

TEST(Trees, AFloat64ThresholdIsNotRoundedUpForFloat32Input) {
  // The nearest float32 to 0.1 is above it.
  const std::string bytes =
      regressor("BRANCH_LEQ", "nodes_values_as_tensor=double[3] {0.1, 0, 0}, base_values=[10.0]");
  expect_near(run(bytes, {floats({2, 1}, {next_down(0.1F), 0.1F})})[0], floats({2, 1}, {11, 10}));
}

TEST(Trees, NodesMayHaveAnyIdsAndOrder) {
  const std::string bytes =
      regressor("LEAF", R"(nodes_modes=["LEAF", "BRANCH_LEQ", "LEAF"], nodes_treeids=[5, 5, 5],
      nodes_nodeids=[40, 7, -2], nodes_values=[0.0, 1.0, 0.0], nodes_truenodeids=[0, -2, 0], nodes_falsenodeids=[0, 40, 0],
      target_treeids=[5, 5], target_nodeids=[-2, 40])");
  expect_near(run(bytes, {floats({2, 1}, {1, 2})})[0], floats({2, 1}, {1, 0}));
}

TEST(Trees, OneStoredScoreGivesBothClasses) {
  const Tensor x = floats({2, 1}, {0, 2});
  const auto labels = [](const char* a, const char* b) { return Tensor::of(std::vector<std::string>{a, b}); };
  auto outputs = run(classifier("0, 0", "0.25, 0.75", "NONE"), {x});
  expect_near(outputs[0], labels("no", "yes"));
  expect_near(outputs[1], floats({2, 2}, {0.75, 0.25, 0.25, 0.75}));

  outputs = run(classifier("0, 0", "0.25, -0.75", "NONE"), {x});
  expect_near(outputs[0], labels("yes", "no"));
  expect_near(outputs[1], floats({2, 2}, {-0.25, 0.25, 0.75, -0.75}));

  // The sigmoid applies even though no leaf is negative: it is 0.5621765 at 0.25 and 0.6224593 at 0.5.
  outputs = run(classifier("1, 1", "0.25, 0.5", "LOGISTIC"), {x});
  expect_near(outputs[0], labels("yes", "yes"));
  expect_near(outputs[1], floats({2, 2}, {0.4378235F, 0.5621765F, 0.3775407F, 0.6224593F}));

  outputs = run(classifier("1, 0", "0.25, 0.5", "NONE"), {x});
  expect_near(outputs[0], labels("yes", "no"));
  expect_near(outputs[1], floats({2, 2}, {0, 0.25, 0.5, 0}));
}

TEST(Trees, AggregatesAndTransforms) {
  const double a = std::exp(0.975);
  const double b = std::exp(0.5);
  for (const auto& [extra, expected] : std::vector<std::pair<std::string, std::vector<double>>>{
           {"aggregate_function=0", {0.325, 0.5 / 3, 0}},
           {"aggregate_function=1", {0.975, 0.5, 0}},
           {"aggregate_function=2", {0.25, 0.5, 0}},
           {"aggregate_function=3", {0.725, 0.5, 0}},
           {"post_transform=1", {a / (a + b + 1), b / (a + b + 1), 1 / (a + b + 1)}},
           {"post_transform=2", {a / (a + 1), b / (b + 1), 0.5}},
           {"post_transform=3", {a / (a + b), b / (a + b), 0}},
           {"post_transform=4", {1.959963984540054, 0, -kInfinity}}}) {
    SCOPED_TRACE(extra);
    expect_near(run(on_doubles(ensemble(extra)), {doubles({1, 1}, {6})})[0], doubles({1, 3}, expected));
  }
}

TEST(Trees, TruncationBeforeThemIsFused) {
  const std::string bytes =
      on_doubles("one = Constant<value=double {1}>() part = Mod<fmod=1>(x, one) code = Sub(x, part)" +
                 ensemble("post_transform=0", "code"));
  expect_near(run(bytes, {doubles({4, 1}, {3.7, 2.9, kNan, kInfinity})})[0],
              doubles({4, 3}, {0.975, 0.5, 0, -3, 0.5, 0, -3, 0.5, 0, -3, 0.5, 0}));
  EXPECT_THAT(Program::from_bytes(bytes, {.level = 0}).kernel_names(),
              ElementsAre("Mod", "Sub", "ai.onnx.ml.TreeEnsemble"));
  EXPECT_THAT(Program::from_bytes(bytes, {.level = 1}).kernel_names(),
              ElementsAre("Mod", "Sub", "PackedForest"));
  EXPECT_THAT(Program::from_bytes(bytes, {.level = 2}).kernel_names(), ElementsAre("PackedForest"));
}

TEST(Trees, ALookalikeOfTruncationIsNotFused) {
  const std::string bytes =
      on_doubles("three = Constant<value=double {3}>() part = Mod<fmod=1>(x, three) code = Sub(x, part)" +
                 ensemble("post_transform=0", "code"));
  expect_near(run(bytes, {doubles({1, 1}, {5})})[0], doubles({1, 3}, {0.975, 0.5, 0}));
}

TEST(Trees, DamageIsNamed) {
  for (const auto& [damage, message] : std::vector<std::pair<std::string, std::string>>{
           {"nodes_truenodeids=[7, 0, 0]", "tree 0 refers to the node 7, which is out of range"},
           {"nodes_truenodeids=[0, 0, 0]", "tree 0 has a cycle"},
           {"nodes_nodeids=[0, 1, 1]", "two nodes with the id 1"},
           {"nodes_featureids=[4, 0, 0]", "read feature 4, but its input has only 1"},
           {"nodes_featureids=[-1, 0, 0]", "the feature index -1 is out of range"},
           {"nodes_values=[1.0]", "nodes_values has 1 entries, but 3 are needed"},
           {"target_ids=[0, 3]", "votes for output 3"},
           {"base_values=[1.0, 2.0]", "2 base values for 1 outputs"},
           {"post_transform=\"TANH\"", "'TANH' is unknown"}}) {
    EXPECT_THAT([&] { Program::from_bytes(regressor("BRANCH_LEQ", damage)); }, throws(message));
  }
  EXPECT_THAT([] { Program::from_bytes(on_doubles(ensemble("tree_roots=[3]"))); },
              throws("child index out of range"));
}

TEST(Trees, NoCutOfAFileLoads) {
  const std::string bytes = regressor("BRANCH_LEQ");
  // The last field imports the trees' opset, so every byte is needed.
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(Program::from_bytes(bytes.substr(0, size)), Error);
}

}  // namespace
}  // namespace kilter::test
