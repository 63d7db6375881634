#include <cmath>
#include <numbers>

#include "engine/models.h"

namespace kilter::test {
namespace {

struct Case {
  std::string name;
  std::string nodes;  // from a, b, c to y
  std::vector<Tensor> inputs;
  Tensor expected;
  int opset = 13;
};

std::string graph_of(const std::string& nodes, const std::vector<Tensor>& inputs) {
  std::string ports;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::string type(name_of(inputs[i].dtype()));
    if (is_floating(inputs[i].dtype())) type = type == "float32" ? "float" : "double";
    ports += (i == 0 ? "" : ", ") + type + "[] " + static_cast<char>('a' + i);
  }
  return "(" + ports + ") => (float[] y) {" + nodes + "}";
}

Tensor bools(const std::vector<bool>& values) { return Tensor::of(values); }

// Expected values are worked out by hand from the operators' specifications.
std::vector<Case> cases() {
  const Tensor grid = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor mixed = floats({4}, {-2, 0, 3, NAN});
  const Tensor cube = doubles({1, 2, 2}, {0, std::log(3.0), 0, 0});
  constexpr int64_t kLowest = INT64_MIN;
  return {
      {"abs", "y = Abs(a)", {mixed}, floats({4}, {2, 0, 3, NAN})},
      {"neg", "y = Neg(a)", {longs({2}, {4, kLowest})}, longs({2}, {-4, kLowest})},
      {"relu", "y = Relu(a)", {mixed}, floats({4}, {0, 0, 3, NAN})},
      {"sign", "y = Sign(a)", {mixed}, floats({4}, {-1, 0, 1, NAN})},
      {"is_nan", "y = IsNaN(a)", {mixed}, bools({false, false, false, true})},
      {"exp", "y = Exp(a)", {doubles({2}, {0, 1})}, doubles({2}, {1, std::numbers::e})},
      {"log", "y = Log(a)", {doubles({2}, {1, 2})}, doubles({2}, {0, std::numbers::ln2})},
      {"sigmoid", "y = Sigmoid(a)", {doubles({3}, {-800, std::log(3.0), 800})}, doubles({3}, {0, 0.75, 1})},
      {"add_both_ways",
       "y = Add(a, b)",
       {floats({2, 1}, {10, 20}), floats({3}, {1, 2, 3})},
       floats({2, 3}, {11, 12, 13, 21, 22, 23})},
      {"sub_from_scalar", "y = Sub(a, b)", {floats({}, {1}), grid}, floats({2, 3}, {0, -1, -2, -3, -4, -5})},
      {"mul_empty", "y = Mul(a, b)", {floats({0, 3}, {}), floats({3}, {1, 2, 3})}, floats({0, 3}, {})},
      {"div_truncates",
       "y = Div(a, b)",
       {longs({2}, {-7, kLowest}), longs({2}, {2, -1})},
       longs({2}, {-3, kLowest})},
      {"mod_floors",
       "y = Mod(a, b)",
       {longs({3}, {-7, 7, 6}), longs({3}, {3, -3, -3})},
       longs({3}, {2, -2, 0})},
      {"fmod",
       "y = Mod<fmod=1>(a, b)",
       {doubles({2}, {-2.5, 3.25}), doubles({}, {1})},
       doubles({2}, {-0.5, 0.25})},
      {"greater", "y = Greater(a, b)", {mixed, floats({}, {0})}, bools({false, false, true, false})},
      {"less", "y = Less(a, b)", {mixed, floats({}, {0})}, bools({true, false, false, false})},
      {"sum", "y = Sum(a, b, a)", {grid, floats({3}, {1, 0, -1})}, floats({2, 3}, {3, 4, 5, 9, 10, 11})},
      {"where",
       "y = Where(a, b, c)",
       {bools({true, false, true}), grid, floats({}, {0})},
       floats({2, 3}, {1, 0, 3, 4, 0, 6})},
      {"cast", "y = Cast<to=7>(a)", {floats({2}, {-1.9F, 2.9F})}, longs({2}, {-1, 2})},
      {"flatten", "y = Flatten<axis=2>(a)", {grid}, floats({6, 1}, {1, 2, 3, 4, 5, 6})},
      {"reshape",
       "s = Constant<value_ints=[0, -1, 1]>() y = Reshape(a, s)",
       {grid},
       floats({2, 3, 1}, {1, 2, 3, 4, 5, 6})},
      {"concat",
       "y = Concat<axis=-1>(b, a)",
       {grid, floats({2, 1}, {8, 9})},
       floats({2, 4}, {8, 1, 2, 3, 9, 4, 5, 6})},
      {"gather", "y = Gather<axis=1>(a, b)", {grid, longs({1, 2}, {-1, 0})}, floats({2, 1, 2}, {3, 1, 6, 4})},
      {"gather_strings",
       "y = Gather(a, b)",
       {Tensor::of<std::string>({"no", "yes"}), longs({1}, {1})},
       Tensor::of(std::vector<std::string>{"yes"})},
      {"gather_elements",
       "y = GatherElements<axis=1>(a, b)",
       {grid, longs({2, 2}, {2, 0, 1, -1})},
       floats({2, 2}, {3, 1, 5, 6})},
      {"reduce_all", "y = ReduceSum(a)", {grid}, floats({1, 1}, {21})},
      {"reduce_attribute", "y = ReduceSum<axes=[0], keepdims=0>(a)", {grid}, floats({3}, {5, 7, 9}), 11},
      {"reduce_input",
       "s = Constant<value_ints=[-1]>() y = ReduceSum(a, s)",
       {grid},
       floats({2, 1}, {6, 15})},
      {"reduce_nothing", "y = ReduceSum<noop_with_empty_axes=1>(a)", {grid}, grid},
      {"arg_max_first",
       "y = ArgMax<axis=1, keepdims=0>(a)",
       {floats({2, 2}, {1, 1, 0, 2})},
       longs({2}, {0, 1})},
      {"arg_max_last",
       "y = ArgMax<select_last_index=1>(a)",
       {floats({2, 2}, {1, 3, 1, 2})},
       longs({1, 2}, {1, 0})},
      {"softmax", "y = Softmax<axis=1>(a)", {cube}, doubles({1, 2, 2}, {0.5, 0.75, 0.5, 0.25})},
      {"softmax_flattens_before_13",
       "y = Softmax(a)",
       {cube},
       doubles({1, 2, 2}, {1. / 6, 0.5, 1. / 6, 1. / 6}),
       11},
      {"normalizer",
       R"(y = ai.onnx.ml.Normalizer<norm="L2">(a))",
       {doubles({2, 2}, {3, -4, 0, 0})},
       floats({2, 2}, {0.6F, -0.8F, 0, 0})},
      {"unsorted_nodes", "y = Neg(t) t = Abs(a)", {floats({1}, {-2})}, floats({1}, {-2})},
      {"input_as_output", "y = Identity(a)", {grid}, grid},
      {"folded_output", "t = Constant<value_floats=[2.0]>() y = Mul(t, t)", {grid}, floats({1}, {4})},
      {"value_read_late",
       "p = Neg(a) q = Add(p, p) r = Add(q, q) s = Add(r, r) y = Add(s, p)",
       {floats({1}, {1})},
       floats({1}, {-9})},
  };
}

class OperatorTest : public testing::TestWithParam<Case> {};

TEST_P(OperatorTest, GivesTheSpecifiedValues) {
  const Case& test = GetParam();
  expect_near(run(model(graph_of(test.nodes, test.inputs), test.opset), test.inputs)[0], test.expected);
}

INSTANTIATE_TEST_SUITE_P(Operators, OperatorTest, testing::ValuesIn(cases()),
                         [](const auto& test) { return test.param.name; });

TEST(Operators, RefuseWhatTheyCannotCompute) {
  const Tensor three = longs({3}, {1, 0, 5});
  const Tensor two = longs({2}, {1, 2});
  for (const auto& [nodes, message] : std::vector<std::pair<std::string, std::string>>{
           {"y = Add(a, b)", "node 'y' (Add): the shapes [3] and [2] do not broadcast"},
           {"y = Div(a, a)", "divided by zero"},
           {"y = Gather(b, a)", "the index 5 is out of range"},
           {"y = Concat<axis=2>(a, b)", "axis 2 is out of range"},
           {"y = Exp(a)", "Exp (opset 13: it does not take the type int64)"},
           {"s = Constant<value_ints=[2, -1]>() y = Reshape(a, s)", "cannot reshape [3] to [2, -1]"},
           {"y = Reshape(a, b)", "cannot reshape [3] to [1, 2]"},
           {"y = Add(a)", "cannot take 1 input"},
           {"y = Concat(a, b)", "the attribute axis is missing"},
           {"y = Neg(t) t = Neg(y)", "cycle"},
           {"y = Neg(z)", "nothing defines the value 'z'"},
           {"y = Neg(a) y = Neg(b)", "defined twice"},
           {"t = Unheard(a) y = Of(t)", "lacks Of (opset 13), Unheard (opset 13)"},
           {"y = Constant<value=float[1000000, 1000000] {1}>()", "holds 4 bytes"},
       }) {
    EXPECT_THAT([&] { run(model(graph_of(nodes, {three, two})), {three, two}); }, throws(message)) << nodes;
  }
}

}  // namespace
}  // namespace kilter::test
