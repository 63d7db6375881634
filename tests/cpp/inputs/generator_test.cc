#include "inputs/generator.h"

#include <unistd.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <set>

#include "base/elements.h"
#include "engine/models.h"
#include "inputs/endpoints.h"
#include "kilter/input_analysis.h"

namespace kilter {
namespace {

using test::throws;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Doubles = std::vector<double>;
using Graphs = std::vector<std::string>;

class Inputs : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }

  InputGenerator generator_for(const Graphs& graphs, const InputSettings& settings = {}) {
    std::filesystem::create_directories(folder_);
    targets_.clear();
    std::vector<InputPairing> pairings;
    for (const std::string& graph : graphs) {
      const Path file = folder_ / fmt::format("m{}.onnx", targets_.size());
      std::ofstream(file, std::ios::binary) << test::model(graph, 20);
      targets_.push_back(endpoint_of(file.string(), file, InputAnalysis(file).signature(), {}));
      pairings.emplace_back(targets_[0], targets_.back());
    }
    return {targets_, pairings, settings};
  }

  // Every sample, after the first graph has run on it and given finite results.
  std::vector<Feed> valid_samples(const InputGenerator& generator) const {
    Session session(Program::from_file(targets_[0].file, {.level = 0, .fallback = false}));
    std::vector<Feed> samples;
    for (size_t index = 0; index < generator.sample_count(); ++index) {
      const Feed feed =
          InputPairing(targets_[0], targets_[0]).convert(samples.emplace_back(generator.sample(index)));
      for (const Value& output : session.run_values(feed)) {
        if (!is_floating(output.tensor.dtype())) continue;
        EXPECT_TRUE(
            std::ranges::all_of(to_vector<double>(output.tensor), [](double x) { return std::isfinite(x); }));
      }
    }
    return samples;
  }

  std::pair<double, double> range_of(const Graphs& graphs, size_t input = 0,
                                     const InputSettings& settings = {}) {
    std::set<double> values;
    for (const Feed& feed : valid_samples(generator_for(graphs, settings))) {
      for (const double value : to_vector<double>(feed[input].tensor)) values.insert(value);
    }
    return {*values.begin(), *values.rbegin()};
  }

  std::vector<Endpoint> targets_;

 private:
  Path folder_ = Path(testing::TempDir()) / fmt::format("kilter-inputs-{}", getpid());
};

// Nodes that make `t`, a table of that many rows.
std::string table(int rows) {
  return fmt::format("ts = Constant<value = int64[2] {{{}, 4}}>() t = ConstantOfShape(ts) ", rows);
}

std::string lookup(int rows, const std::string& nodes, const std::string& type = "int64") {
  return fmt::format("({}[B, L] x) => (float y) {{ {} {} }}", type, table(rows), nodes);
}

// `hide` makes the value `bias` from the input `a`.
std::string attention(const std::string& hide, const std::string& type = "int64") {
  return fmt::format(R"(({}[B, L] a, float[B, L] s) => (float y)
      <float one = {{1}}, float zero = {{0}}, float low = {{-1e4}}, int64 izero = {{0}}>
      {{ {} z = Add(s, bias) y = Softmax(z) }})",
                     type, hide);
}

constexpr const char* kEncoder =
    R"((int64[B, L] p, int64[B, L] q) => (float y) <float one = {1}, float low = {-1e4},
    float[2] t = {1, 2}> { f = Cast<to = 1>(MASK) n = Sub(one, f) b = Mul(n, low) e = Gather(t, IDS)
    z = Add(e, b) y = Softmax(z) })";

std::string encoder(const std::string& mask, const std::string& ids) {
  std::string graph = kEncoder;
  graph.replace(graph.find("MASK"), 4, mask);
  return graph.replace(graph.find("IDS"), 3, ids);
}

// It adds the first L of `limit` positions.
std::string positions(int limit) {
  return fmt::format(R"((float[B, L, 4] x) => (float y) <int64 zero = {{0}}, int64 one = {{1}}> {{ {}
      s = Shape(x) n = Gather(s, one) r = Range(zero, n, one) p = Gather(t, r) y = Add(x, p) }})",
                     table(limit));
}

constexpr const char* kAnyLength = "(float[1, L] x) => (float y) { y = Relu(x) }";
constexpr const char* kOneLength =
    "(float[1, L] x) => (float y) <int64[2] s = {1, 10}> { y = Reshape(x, s) }";

TEST_F(Inputs, IndicesSpanTheirTable) {
  EXPECT_EQ(range_of({lookup(100, "y = Gather(t, x)")}), std::pair(0.0, 99.0));
  EXPECT_EQ(range_of({lookup(2, "y = Gather(t, x)")}), std::pair(0.0, 1.0));
  EXPECT_EQ(range_of({lookup(100, "y = Gather<axis = -1>(t, x)")}), std::pair(0.0, 3.0));
  EXPECT_EQ(range_of({lookup(50, "i = Cast<to = 7>(x) y = Gather(t, i)", "float")}), std::pair(0.0, 49.0));
}

TEST_F(Inputs, IndicesAreFollowedThroughShiftsViewsAndBodies) {
  EXPECT_EQ(range_of({lookup(
                100, "c = Constant<value = int64 {7}>() f = Flatten(x) i = Add(f, c) y = Gather(t, i)")}),
            std::pair(-7.0, 92.0));
  EXPECT_EQ(range_of({lookup(9, R"(z = Constant<value = int64 {0}>() n = Constant<value = int64 {9}>()
      l = Less(x, z) w = Add(x, n) i = Where(l, w, x) y = Gather(t, i))")}),
            std::pair(0.0, 8.0));
  EXPECT_EQ(range_of({lookup(30, R"(c = Constant<value = bool {1}>() y = If(c) <
      then_branch = a () => (float u) { u = Gather(t, x) }, else_branch = b () => (float v) { v = Identity(t) }>)")}),
            std::pair(0.0, 29.0));
}

TEST_F(Inputs, TheTightestTargetCountsAndIsNamed) {
  const Graphs graphs{lookup(100, "y = Gather(t, x)"), lookup(40, "y = Gather(t, x)")};
  EXPECT_EQ(range_of(graphs), std::pair(0.0, 39.0));
  EXPECT_THAT(generator_for(graphs).assumptions(),
              ElementsAre(AllOf(HasSubstr("'x': 0 to 39"), HasSubstr("m1.onnx"))));
}

TEST_F(Inputs, AGraphThatTheEngineCannotRunIsStillRead) {
  EXPECT_THAT(generator_for({lookup(100, "e = Gather(t, x) y = Mystery(e)")}).assumptions(),
              ElementsAre(HasSubstr("0 to 99")));
  EXPECT_THAT(generator_for({lookup(100, "y = Mystery(t, x)")}).assumptions(),
              ElementsAre(HasSubstr("0 to 1 ")));
}

TEST_F(Inputs, IndicesIntoAnotherInputFollowItsShape) {
  const auto generator =
      generator_for({"(float[B, L] x, int64[B, 6] i) => (float y) { y = GatherElements<axis = 1>(x, i) }"});
  for (const Feed& feed : valid_samples(generator))
    EXPECT_EQ(std::ranges::max(feed[1].tensor.values<int64_t>()), feed[0].tensor.shape()[1] - 1);
}

TEST_F(Inputs, MasksAreKnownByTheirUseAndAreNeitherEmptyNorFull) {
  const std::vector<std::pair<std::string, double>> cases{
      {attention("f = Cast<to = 1>(a) n = Sub(one, f) bias = Mul(n, low)"), 1},
      {attention("h = Equal(a, izero) bias = Where(h, low, zero)"), 1},
      {attention("bias = Where(a, zero, low)", "bool"), 1},
      {attention("bias = Where(a, low, s)", "bool"), 0},
      {attention("bias = Mul(a, low)", "float"), 0}};
  for (const auto& [graph, visible] : cases) {
    for (const Feed& feed : valid_samples(generator_for({graph}))) {
      const Tensor& mask = feed[0].tensor;
      EXPECT_THAT(to_vector<double>(mask), Contains(1 - visible)) << graph;
      for (int64_t row = 0; row < mask.shape()[0]; ++row) {
        const Doubles values = to_vector<double>(mask.rows(row, row + 1));
        EXPECT_EQ(values[0], visible) << graph;
        EXPECT_TRUE(std::ranges::is_partitioned(values, [&](double x) { return x == values[0]; }));
      }
    }
  }
}

TEST_F(Inputs, MasksAreKnownByNameOnlyWhereUseSaysNothing) {
  const auto said = [&](const std::string& nodes, const std::string& type) {
    return generator_for({fmt::format("({}[B, L] mask, float[B, L] s) => (float y) {{ {} }}", type, nodes)})
        .assumptions()
        .at(0);
  };
  EXPECT_THAT(said("y = Mul(mask, s)", "float"), HasSubstr("1s, then 0s (a mask, by its name)"));
  EXPECT_THAT(said("z = Add(s, mask) y = Softmax(z)", "float"), HasSubstr("0s, then -10000s"));
  EXPECT_THAT(said(table(7) + "y = Gather(t, mask)", "int64"), HasSubstr("0 to 6"));
}

TEST_F(Inputs, SegmentsDifferFromTheMaskAndASwapIsNamed) {
  const auto generator = generator_for({encoder("p", "q"), encoder("q", "p")});
  for (const Feed& feed : valid_samples(generator)) {
    EXPECT_EQ(feed[0].tensor.data<int64_t>()[0], 1);
    EXPECT_EQ(feed[1].tensor.data<int64_t>()[0], 0);
    EXPECT_THAT(feed[1].tensor.values<int64_t>(), Contains(1));
  }
  EXPECT_THAT(generator.warnings().at(0).text, HasSubstr("'p' and 'q' look swapped"));
  EXPECT_THAT(generator_for({encoder("p", "q"), encoder("p", "q")}).warnings(), IsEmpty());
}

TEST_F(Inputs, ShapesCountsAndLengthsAreValid) {
  for (const std::string graph :
       {"(float[B, 3, L] x, int64[2] s) => (float y) { y = Reshape(x, s) }",
        "(float[3, 1] x, int64[3] s) => (float y) { y = Expand(x, s) }",
        "(float[B, L] x, int64[1] k) => (float y, int64 i) { y, i = TopK(x, k) }",
        "(float[B, 7] x, int64[2] s) => (float y, float z) { y, z = Split<axis = 1>(x, s) }",
        "(float[1, 2, 3, 3] x, float[4] s) => (float y) { y = Resize(x, , s) }",
        "(float[4, 5] x, int64[2] a, int64[2] b, int64[2] c, int64[2] d) => (float y) { y = Slice(x, a, b, "
        "c, d) }",
        "(float[B, L] x, int64[B] n) => (float y) { y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, "
        "n) }",
        "(int64 a, int64 b, int64 c) => (int64 y) { y = Range(a, b, c) }"}) {
    SCOPED_TRACE(graph);
    EXPECT_THAT(valid_samples(generator_for({graph})), testing::Not(IsEmpty()));
  }
}

TEST_F(Inputs, StayInTheDomainOfWhatTheyFeed) {
  const auto range = [&](const std::string& nodes, const std::string& type = "float") {
    return range_of({fmt::format("({0}[B, 4] x) => ({0} y) <{0} one = {{1}}> {{ {1} }}", type, nodes)});
  };
  EXPECT_GT(range("y = Log(x)").first, 0);
  EXPECT_GT(range("y = Div(one, x)", "int32").first, 0);
  EXPECT_LT(range("d = Sub(one, x) y = Sqrt(d)").second, 1);
  EXPECT_LT(range("y = Acos(x)").second, 1);
  EXPECT_LT(range("y = Div(x, one)").first, -1);
}

TEST_F(Inputs, QuantisedOnesAreRealValuesOnTheSteps) {
  const std::string stored =
      "(int8[B, 8] x) => (float y) <float s = {0.5}, int8 z = {-28}> { y = DequantizeLinear(x, s, z) }";
  EXPECT_EQ(range_of({stored}), std::pair(-50.0, 77.5));
  const Feed feed = generator_for({"(float[B, 8] x) => (float y) { y = Relu(x) }", stored}).sample(0);
  for (const float value : feed[0].tensor.values<float>()) EXPECT_EQ(value * 2, std::round(value * 2));
  EXPECT_EQ(range_of({"(float[B, 8] x) => (uint8 y) <float s = {2}> { y = QuantizeLinear(x, s) }"}),
            std::pair(0.0, 510.0));
}

TEST_F(Inputs, EveryTypeAndKindGetsValuesThatVary) {
  for (const std::string type : {"float16", "bfloat16", "double", "float8e4m3fn", "float8e8m0", "int4",
                                 "uint4", "int8", "uint16", "uint64", "bool", "string", "complex64"}) {
    const Tensor drawn = generator_for({fmt::format("({0}[64] x) => ({0} y) {{ y = Identity(x) }}", type)})
                             .sample(0)[0]
                             .tensor;
    const Tensor other = generator_for({fmt::format("({0}[64] x) => ({0} y) {{ y = Identity(x) }}", type)})
                             .sample(1)[0]
                             .tensor;
    EXPECT_EQ(drawn.dtype(), targets_[0].signature.inputs[0].dtype);
    if (type == "string") {
      EXPECT_FALSE(std::ranges::equal(drawn.values<std::string>(), other.values<std::string>()));
    } else {
      EXPECT_NE(std::memcmp(drawn.data(), other.data(), drawn.byte_size()), 0) << type;
    }
  }
  EXPECT_THAT(valid_samples(generator_for(
                  {"(seq(float[2]) x) => (float y) { y = ConcatFromSequence<axis = 0>(x) }"}))[0][0]
                  .items,
              testing::SizeIs(2));
  const auto maps = generator_for({R"((map(string, float) x) => (float y) {
      y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["u", "v"]>(x) })"});
  EXPECT_THAT(maps.sample(0)[0].keys.values<std::string>(), Each(testing::AnyOf("u", "v")));
}

TEST_F(Inputs, TextIsWhatTheModelLooksUp) {
  const auto generator = generator_for({R"((string[B] x) => (float y) {
      y = ai.onnx.ml.OneHotEncoder<cats_strings = ["red", "blue"], zeros = 0>(x) })"});
  EXPECT_THAT(valid_samples(generator)[0][0].tensor.values<std::string>(),
              AllOf(Contains("red"), Contains("blue")));
  valid_samples(generator_for({"(string[B] x) => (float y) { y = Cast<to = 1>(x) }"}));
}

TEST_F(Inputs, SamplesDependOnTheSeedAlone) {
  const auto drawn = [&](uint64_t seed, size_t index) {
    return to_vector<double>(generator_for({kAnyLength}, {.seed = seed}).sample(index)[0].tensor);
  };
  EXPECT_EQ(drawn(1, 2), drawn(1, 2));
  EXPECT_NE(drawn(1, 2), drawn(2, 2));
  EXPECT_NE(drawn(1, 2), drawn(1, 3));
}

TEST_F(Inputs, RangesOverrideAndAreChecked) {
  const Graphs graphs{lookup(100, "y = Gather(t, x)", "int32")};
  EXPECT_EQ(range_of(graphs, 0, {.ranges = {"x=-3:5"}}), std::pair(-3.0, 5.0));
  for (const auto& [setting, message] : std::map<std::string, std::string>{{"x=5", "two finite numbers"},
                                                                           {"x=0:inf", "two finite numbers"},
                                                                           {"x=5:1", "lower end"},
                                                                           {"z=0:1", "its inputs are: 'x'"},
                                                                           {"x=0.2:0.8", "no whole number"},
                                                                           {"x=0:1e10", "int32"}}) {
    const InputSettings settings{.ranges = {setting}};
    EXPECT_THAT([&] { generator_for(graphs, settings); }, throws(message));
  }
}

TEST_F(Inputs, ShapesVaryUnlessTheUserFixesThem) {
  const Graphs graphs{"(float[B, L] a, float[C, M] b) => (float y) { y = Add(a, b) }"};
  std::set<int64_t> lengths;
  for (const auto generator = generator_for(graphs); const auto& set : generator.shape_sets()) {
    EXPECT_EQ(set[0], set[1]);
    EXPECT_NE(set[0][0], set[0][1]);
    lengths.insert(set[0][1]);
  }
  EXPECT_EQ(lengths.size(), 3);
  EXPECT_THAT(generator_for(graphs, {.shapes = {.shapes = {"a=4x9"}}}).shape_sets(),
              ElementsAre(Each(Shape{4, 9})));
  EXPECT_THAT(generator_for(graphs, {.shapes = {.sequence_length = 6, .length_given = true}}).shape_sets(),
              Each(Each(ElementsAre(testing::_, 6))));
  EXPECT_THAT(generator_for(graphs).usual_shapes(8), Each(Shape{8, 128}));
}

TEST_F(Inputs, AMaskCoversTheCacheAndTheNewTokens) {
  const auto generator = generator_for({R"((float[a, b, 1] x, bool[c, d] m, float[e, f, 1] old) => (float y)
      <float low = {-1e4}, int64[1] last = {2}> { n = Relu(x) k = Concat<axis = 1>(old, n) s = Squeeze(k, last)
      z = Where(m, s, low) y = Softmax(z) })"});
  for (const Feed& feed : valid_samples(generator)) {
    EXPECT_EQ(feed[1].tensor.shape()[1], feed[0].tensor.shape()[1] + feed[2].tensor.shape()[1]);
    EXPECT_NE(feed[0].tensor.shape()[1], feed[2].tensor.shape()[1]);
  }
}

TEST_F(Inputs, LengthsStayWithinTheShortestTableOfPositions) {
  for (const Graphs& graphs : {Graphs{positions(32)}, Graphs{positions(512), positions(32)}}) {
    const auto generator = generator_for(graphs);
    int64_t longest = 0;
    for (const Feed& feed : valid_samples(generator)) longest = std::max(longest, feed[0].tensor.shape()[1]);
    EXPECT_EQ(longest, 32);
    EXPECT_THAT(generator.usual_shapes(), ElementsAre(Shape{1, 32, 4}));
    EXPECT_THAT(generator.shape_assumptions(), Contains(HasSubstr("(Gather)")));
    EXPECT_THAT(generator.warnings(), IsEmpty());
  }
}

TEST_F(Inputs, ALengthThatOnlyACandidateRefusesIsKeptAndNamed) {
  const auto generator = generator_for({kAnyLength, kOneLength});
  EXPECT_THAT(generator.shape_sets()[0], ElementsAre(Shape{1, 10}));
  EXPECT_GT(generator.shape_sets().size(), 2);
  EXPECT_EQ(generator.warnings().at(0).target, 1);
  EXPECT_THAT(generator.warnings()[0].text,
              AllOf(HasSubstr("works at 10 but not at 11"), HasSubstr("Reshape")));
}

TEST_F(Inputs, AReferenceThatTakesOneLengthGetsItAndIsNamed) {
  const auto generator = generator_for({kOneLength, kAnyLength});
  EXPECT_THAT(generator.shape_sets(), ElementsAre(ElementsAre(Shape{1, 10})));
  EXPECT_EQ(generator.warnings().at(0).target, 0);
}

TEST_F(Inputs, AFirstAxisThatTakesOneSizeIsFoundToo) {
  const std::string rigid = "(float[L] x) => (float y) <int64[2] s = {2, 5}> { y = Reshape(x, s) }";
  EXPECT_THAT(generator_for({rigid}).shape_sets(), ElementsAre(ElementsAre(Shape{10})));
  EXPECT_THAT(generator_for({"(float[L] x) => (float y) { y = Relu(x) }", rigid}).warnings().at(0).text,
              HasSubstr("works at 10"));
}

TEST_F(Inputs, PicturesGetTheirChannelsFromTheWeightsAndSizesFromOtherTargets) {
  const auto convolution = [](const std::string& dims) {
    return fmt::format("(float[{}] x) => (float y) <float[1, 3, 1, 1] w = {{1, 2, 3}}> {{ y = Conv(x, w) }}",
                       dims);
  };
  EXPECT_THAT(
      generator_for({convolution("N, C, H, W")}).shape_sets(),
      AllOf(Contains(ElementsAre(Shape{1, 3, 224, 224})), Contains(ElementsAre(Shape{2, 3, 96, 128}))));
  EXPECT_THAT(generator_for({convolution("N, 3, H, W"), convolution("1, 3, 8, 6")}).shape_sets(),
              ElementsAre(ElementsAre(Shape{1, 3, 8, 6})));
}

}  // namespace
}  // namespace kilter
