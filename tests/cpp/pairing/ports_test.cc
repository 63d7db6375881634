#include <gmock/gmock.h>

#include <numeric>

#include "base/elements.h"
#include "base/floats.h"
#include "pairing/input_pairing.h"
#include "pairing/output_pairing.h"
#include "pairing/quantize.h"

namespace kilter {
namespace {

using enum DType;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Doubles = std::vector<double>;

const Dim kOpen;
Quantization unit_range() { return {{1.0F / 256}, {-128}}; }

auto throws(const std::string& text) { return testing::ThrowsMessage<Error>(HasSubstr(text)); }

Port port(std::string name, Dims dims, DType dtype = kFloat32) {
  return {.name = std::move(name), .dtype = dtype, .dims = std::move(dims)};
}

// Its outputs are like its inputs.
Endpoint model(const std::string& file, const std::vector<Port>& ports,
               const std::vector<PortDetail>& details = {}) {
  const auto format = file.ends_with(".onnx") ? Endpoint::Format::kOnnx : Endpoint::Format::kTflite;
  return {file, file, format, {ports, ports}, {details, details}};
}

Value ramp(const Shape& shape, float first = 0) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), first);
  return {.tensor = Tensor::of(shape, values)};
}

Doubles values_of(const Value& value) { return to_vector<double>(value.tensor); }

PairRules rules(const PairSettings& settings, const Endpoint& a, const Endpoint& b) {
  return {settings, std::vector{a, b}};
}

std::vector<size_t> sources(const Endpoint& a, const Endpoint& b, const PairSettings& settings = {}) {
  const InputPairing pairing(a, b, rules(settings, a, b));
  std::vector<size_t> found;
  for (const auto& link : pairing.links()) found.push_back(link.source);
  return found;
}

Answer answer(const Endpoint& endpoint, std::vector<Value> values) {
  Answer named{.values = std::move(values)};
  for (const Port& output : endpoint.signature.outputs) named.names.push_back(output.name);
  return named;
}

Pairing pair(const Endpoint& a, std::vector<Value> ours, const Endpoint& b, std::vector<Value> theirs,
             const PairSettings& settings = {}) {
  return OutputPairing(a, b, rules(settings, a, b))
      .pair(answer(a, std::move(ours)), answer(b, std::move(theirs)));
}

TEST(Names, CountWithoutTheirDecorations) {
  const Endpoint onnx =
      model("a.onnx", {port("ids", {1, 4}), port("Mask", {1, 4}), port("/a/b", {1, 4}), port("t", {1, 4})});
  const Endpoint lite = model("b.tflite",
                              {port("a_b", {1, 4}), port("args_0", {1, 4}),
                               port("serving_default_mask:0", {1, 4}), port("ids_int8", {1, 4})},
                              {{}, {.other_name = "t:0"}, {}, {}});
  EXPECT_THAT(sources(onnx, lite), ElementsAre(2, 3, 1, 0));
}

TEST(Names, ThatDifferOnlyInDecorationsAreNoEvidenceIfSeveralDo) {
  const Endpoint onnx = model("a.onnx", {port("x:0", {4}), port("X", {4})});
  EXPECT_THAT([&] { sources(onnx, model("b.tflite", {port("x", {4}), port("y", {4})})); }, throws("--pair"));
}

TEST(Shapes, AndTypesPairWhatNamesDoNot) {
  const Endpoint onnx = model("a.onnx", {port("a", {1, 4}), port("b", {1, 5}), port("c", {1, 4}, kInt64)});
  const Endpoint lite = model("b.tflite", {port("x", {1, 4}, kInt32), port("y", {1, 4}), port("z", {1, 5})});
  EXPECT_THAT(sources(onnx, lite), ElementsAre(2, 0, 1));
}

TEST(Ambiguity, IsAnErrorThatListsTheChoicesAndTheFlag) {
  const Endpoint onnx = model("a.onnx", {port("a", {2}), port("b", {2}), port("c", {2})});
  const Endpoint lite = model("b.tflite", {port("x", {2}), port("y", {2}), port("z", {2})});
  // Even where position would pass.
  const std::vector values{ramp({2}, 1), ramp({2}, 3), ramp({2}, 5)};
  EXPECT_THAT([&] { pair(onnx, values, lite, values); },
              testing::ThrowsMessage<Error>(
                  AllOf(HasSubstr("'b' float32[2] could be any of 'x', 'y'"), HasSubstr("--pair a=x"))));
  const Pairing told = pair(onnx, values, lite, values, {.pairs = {"a=z", "b=x"}});
  EXPECT_THAT(told.pairs.at(0).candidate, ElementsAre(5, 6));
  EXPECT_THAT(told.pairs.at(2).candidate, ElementsAre(3, 4));
}

TEST(PairFlag, OutranksNamesAndIsChecked) {
  const std::vector ports{port("a", {2}), port("b", {2})};
  const Endpoint one = model("a.onnx", ports);
  const Endpoint other = model("b.onnx", ports);
  EXPECT_THAT(sources(one, other, {.pairs = {"a=b"}}), ElementsAre(1, 0));
  EXPECT_THAT(sources(one, one, {.pairs = {"a=b"}}), ElementsAre(0, 1));
  EXPECT_THAT([&] { sources(one, other, {.pairs = {"a"}}); }, throws("REFERENCE_NAME=CANDIDATE_NAME"));
  EXPECT_THAT([&] { sources(one, other, {.pairs = {"a=q"}}); }, throws("'q' is no input or output"));
  EXPECT_THAT([&] { sources(one, other, {.pairs = {"a=a", "b=a"}}); }, throws("two partners"));
}

TEST(PairFlag, HoldsBetweenCandidatesToo) {
  const std::vector all{model("a.onnx", {port("a", {1}), port("b", {1})}),
                        model("b.tflite", {port("y", {1}), port("x", {1})}),
                        model("c.onnx", {port("a", {1}), port("b", {1})})};
  const PairRules told({.pairs = {"a=x"}}, all);
  for (const Endpoint& candidate : {all[0], all[2]})
    EXPECT_EQ(InputPairing(all[1], candidate, told).links().at(0).source, 1);
}

TEST(Layouts, MoveChannelsBothWays) {
  const Endpoint onnx = model("a.onnx", {port("x", {kOpen, 2, 1, 3})});
  const Endpoint lite = model("b.tflite", {port("x", {1, 1, 3, 2})});
  const InputPairing inputs(onnx, lite);
  const Feed feed = inputs.convert({ramp({1, 2, 1, 3})});
  EXPECT_THAT(feed[0].tensor.shape(), ElementsAre(1, 1, 3, 2));
  EXPECT_THAT(values_of(feed[0]), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(inputs.lines(), ElementsAre("input 'x', NCHW to NHWC"));

  const OutputPair back = pair(onnx, {ramp({1, 2, 1, 3})}, lite, feed).pairs.at(0);
  EXPECT_EQ(back.candidate, back.reference);
  EXPECT_EQ(back.channel_axis, 1);
  EXPECT_EQ(pair(lite, feed, onnx, {ramp({1, 2, 1, 3})}).pairs.at(0).channel_axis, 3);
}

TEST(Layouts, FollowTheDeclaredSizesWhereOthersAreOpen) {
  const InputPairing pairing(model("a.onnx", {port("x", {kOpen, 3, kOpen, kOpen})}),
                             model("b.tflite", {port("x", {kOpen, kOpen, kOpen, 3})}));
  EXPECT_THAT(pairing.convert({ramp({1, 3, 4, 5})})[0].tensor.shape(), ElementsAre(1, 4, 5, 3));
  const Dims tokens{kOpen, kOpen, 4};
  EXPECT_THAT(
      InputPairing(model("a.onnx", {port("x", tokens)}), model("b.tflite", {port("x", tokens)})).lines(),
      IsEmpty());
}

TEST(Layouts, OfACubeMustBeGivenBetweenFormats) {
  const std::vector cube{port("x", {1, 3, 3, 3})};
  const Endpoint onnx = model("a.onnx", cube);
  const Endpoint lite = model("b.tflite", cube);
  EXPECT_THAT([&] { sources(onnx, lite); }, throws("--layout x=nhwc"));
  const auto second = [](const Endpoint& a, const Endpoint& b, const std::string& layout) {
    return values_of(
        InputPairing(a, b, rules({.layouts = {layout}}, a, b)).convert({ramp({1, 3, 3, 3})})[0])[1];
  };
  EXPECT_EQ(second(onnx, lite, "x=nhwc"), 9);
  EXPECT_EQ(second(onnx, lite, "nhwc"), 9);
  EXPECT_EQ(second(lite, onnx, "x=nhwc"), 3);  // it describes the .tflite file, wherever that stands
  EXPECT_EQ(second(onnx, lite, "x=same"), 1);
  EXPECT_THAT(InputPairing(onnx, model("b.onnx", cube)).lines(), IsEmpty());
  EXPECT_THAT([&] { second(onnx, lite, "x=hwc"); }, throws("expected NAME=nhwc"));
}

TEST(Layouts, NeedNoChoiceWhereAllGiveTheSameArray) {
  const std::vector state{port("x", {1, 1, 1}), port("h", {1, 2, 128, 2})};
  EXPECT_THAT(InputPairing(model("a.onnx", state), model("b.tflite", state)).lines(), IsEmpty());
}

TEST(Layouts, DoNotExcuseTwoRunsOfOneFile) {
  const Endpoint onnx = model("a.onnx", {{.name = "y"}});
  EXPECT_THAT(pair(onnx, {ramp({1, 2, 3, 4})}, onnx, {ramp({1, 3, 4, 2})}).mismatch,
              HasSubstr("[1, 3, 4, 2]"));
  EXPECT_THAT(pair(onnx, {ramp({1, 4})}, onnx, {ramp({4})}).mismatch, HasSubstr("[4]"));
}

TEST(Ones, MayBeMissingButNotMoved) {
  const Endpoint flat = model("a.onnx", {port("x", {kOpen, 4})});
  const Endpoint deep = model("b.tflite", {port("x", {1, 1, 4})});
  EXPECT_THAT(InputPairing(flat, deep).convert({ramp({3, 4})})[0].tensor.shape(), ElementsAre(3, 1, 4));
  EXPECT_THAT(pair(flat, {ramp({3, 4})}, deep, {ramp({3, 1, 4})}).mismatch, IsEmpty());
  EXPECT_THAT(pair(flat, {ramp({3, 1})}, deep, {ramp({1, 3})}).mismatch, HasSubstr("[1, 3]"));
}

TEST(Mismatches, OfCountAndShapeAreResults) {
  const Endpoint one = model("a.onnx", {port("x", {1, 4})});
  const Endpoint two = model("b.onnx", {port("x", {1, 4}), port("y", {1, 4})});
  EXPECT_THAT(InputPairing(one, two).mismatch(), HasSubstr("takes 1 input, but the candidate takes 2"));
  EXPECT_THAT(InputPairing(one, model("b.onnx", {port("z", {1, 5})})).mismatch(),
              HasSubstr("'z' float32[1, 5]"));
  EXPECT_THAT(pair(two, {ramp({1, 4}), ramp({1, 4})}, one, {ramp({1, 4})}).mismatch, HasSubstr("'y'"));
  EXPECT_THAT(pair(one, {ramp({1, 4})}, two, {ramp({1, 4}), ramp({1, 4})}).extra, ElementsAre("y"));
}

TEST(Quantize, RoundsAndClamps) {
  const Tensor real = Tensor::of(Doubles{0.5, 0.7 / 256, 0.5 / 256, 0.4 / 256, -1, 2, kNan});
  EXPECT_THAT(to_vector<int>(quantize(real, unit_range(), kInt8)),
              ElementsAre(0, -127, -127, -128, -128, 127, -128));
}

TEST(Quantize, GoesByChannel) {
  const Quantization channels{{1, 0.5}, {0, 10}, 1};
  const Tensor stored = quantize(ramp({2, 2, 2}).tensor, channels, kUint8);
  EXPECT_THAT(to_vector<int>(stored), ElementsAre(0, 1, 14, 16, 4, 5, 22, 24));
  EXPECT_EQ(to_vector<double>(dequantize(stored, channels)), values_of(ramp({8})));
  EXPECT_THAT([&] { dequantize(ramp({2, 3}).tensor, channels); }, throws("2 scales"));
}

TEST(Quantized, PortsMeetFloatsAsRealValues) {
  const Endpoint onnx = model("a.onnx", {port("x", {1})});
  const Endpoint lite = model("b.tflite", {port("x", {1}, kInt8)}, {{.quantization = unit_range()}});
  const Value half{.tensor = Tensor::of<float>({0.5})};
  const Feed stored = InputPairing(onnx, lite).convert({half});
  EXPECT_THAT(stored[0].tensor.values<int8_t>(), ElementsAre(0));
  EXPECT_THAT(InputPairing(lite, lite).convert({half})[0].tensor.values<int8_t>(), ElementsAre(0));
  EXPECT_THAT(values_of(InputPairing(lite, onnx).convert(stored)[0]), ElementsAre(0.5));

  const OutputPair out = pair(onnx, {half}, lite, stored).pairs.at(0);
  EXPECT_THAT(out.candidate, ElementsAre(0.5));
  EXPECT_EQ(out.step, 1.0 / 256);
  EXPECT_EQ(out.representable, std::pair(0.0, 255.0 / 256));
}

TEST(Quantized, IntegersPassAsTheyAreWhereOneSideHasNoStepsOrHidesThem) {
  const std::vector bytes{port("x", {1}, kInt8)};
  const Endpoint onnx = model("a.onnx", bytes, {{.quantization = unit_range()}});
  const Value stored{.tensor = Tensor::of<int8_t>({5})};
  for (const Endpoint& other :
       {model("b.tflite", bytes), model("b.onnx", bytes, {{.quantization = {{{1}, {0}}}}})}) {
    EXPECT_THAT(values_of(InputPairing(onnx, other).convert({stored})[0]), ElementsAre(5));
    const OutputPair out = pair(onnx, {stored}, other, {stored}).pairs.at(0);
    EXPECT_EQ(out.candidate, out.reference);
  }
}

TEST(SavedArrays, StandForTheItemsOfASequence) {
  Endpoint saved = model("a.npz", {{.name = "s/1"}, {.name = "s/0"}});
  saved.format = Endpoint::Format::kArrays;
  const Endpoint onnx = model("b.onnx", {{.name = "s", .kind = ValueKind::kSequence}});
  Value items{.kind = ValueKind::kSequence, .items = {ramp({2}).tensor, ramp({3}).tensor}};
  EXPECT_THAT(pair(saved, {ramp({3}), ramp({2})}, onnx, {items}).mismatch, IsEmpty());
  items.items.push_back(items.items[0]);
  EXPECT_THAT(pair(saved, {ramp({3}), ramp({2})}, onnx, {items}).mismatch, HasSubstr("2 parts"));
}

}  // namespace
}  // namespace kilter
