// One program, run from several threads at once. `make sanitize-threads` runs this under TSan.
#include <cmath>
#include <thread>

#include "engine/models.h"

namespace kilter::test {
namespace {

// Packed weights, threaded kernels, views, a loop, a sequence, a data-dependent shape, text and a seed.
constexpr const char* kGraph =
    R"((float[N, 8, 16, 16] x) => (float[] y, int64[] found, bool[] digits, float[] noise)
    <int64[4] filters = {32, 8, 3, 3}, int64[2] matrix = {8192, 48}, int64 trips = {3}> {
  w = ConstantOfShape<value = float[1] {0.01}>(filters)
  m = ConstantOfShape<value = float[1] {0.002}>(matrix)
  c = Conv<pads = [1, 1, 1, 1]>(x, w)
  r = Relu(c)
  f = Flatten(r)
  p = MatMul(f, m)
  none = SequenceEmpty()
  all = Loop(trips, , none) <body = step (int64 i, bool more, seq(float[]) before) => (bool again, seq(float[]) after) {
    again = Identity(more)
    scale = Cast<to = 1>(i)
    item = Mul(p, scale)
    after = SequenceInsert(before, item) }>
  y = ConcatFromSequence<axis = 1>(all)
  found = NonZero(y)
  text = Cast<to = 8>(found)
  digits = RegexFullMatch<pattern = "[0-9]{2}">(text)
  noise = RandomUniformLike<seed = 1.0>(p)
})";

constexpr const char* kForest = R"((double[N, 2] x) => (double[N, 1] y) {
  y = ai.onnx.ml.TreeEnsemble<n_targets=1, tree_roots=[0], nodes_featureids=[1], nodes_modes=uint8[1] {0},
      nodes_splits=double[1] {0.5}, nodes_trueleafs=[1], nodes_falseleafs=[1], nodes_truenodeids=[0],
      nodes_falsenodeids=[1], leaf_targetids=[0, 0], leaf_weights=double[2] {-1, 1}>(x)
})";

template <class T>
Tensor wave(const Shape& shape) {
  Tensor tensor(kDTypeOf<T>, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<T>()[i] = static_cast<T>(std::sin(i));
  return tensor;
}

// Each caller, with threads of its own, must get what one thread alone gets.
void expect_undisturbed(const Program& program, const std::vector<Tensor>& inputs, size_t steady_outputs) {
  std::vector<std::vector<Value>> alone;
  for (const Tensor& input : inputs) {
    Session session(program);
    alone.emplace_back();
    for (const Value& output : session.run({&input, 1}).first(steady_outputs))
      alone.back().push_back(output.kept());
  }
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (size_t caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      Session session(program, 2);
      for (size_t call = caller; call < caller + 2 * inputs.size(); ++call) {
        const size_t which = call % inputs.size();
        const std::span<const Value> outputs = session.run({&inputs[which], 1});
        for (size_t i = 0; i < steady_outputs; ++i) expect_near(outputs[i].tensor, alone[which][i].tensor);
      }
    });
  }
}

TEST(SharedProgram, RunsANetworkAtEveryLevel) {
  const std::vector<Tensor> inputs{wave<float>({1, 8, 16, 16}), wave<float>({7, 8, 16, 16})};
  for (int level = 0; level <= 3; ++level) {
    expect_undisturbed(Program::from_bytes(model(kGraph, 21), {.level = level, .fallback = false}), inputs,
                       3);
  }
}

TEST(SharedProgram, RunsAForest) {
  expect_undisturbed(Program::from_bytes(model(kForest, 21, 5)),
                     {wave<double>({1, 2}), wave<double>({30000, 2})}, 1);
}

TEST(SharedProgram, IsCompiledOnSeveralThreadsAtOnce) {
  // The standard's function bodies are loaded on first use.
  const std::string bytes = model("(int64 n) => (float[] y) { y = HannWindow(n) }", 21);
  const std::string cropped =
      model("(float[4] x, int64[1] s) => (float[] y) { y = CenterCropPad(x, s) }", 21);
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      expect_near(run(bytes, {longs({}, {2})})[0], floats({2}, {0, 1}));
      expect_near(run(cropped, {floats({4}, {1, 2, 3, 4}), longs({1}, {2})})[0], floats({2}, {2, 3}));
    });
  }
}

}  // namespace
}  // namespace kilter::test
