#include <atomic>
#include <cmath>
#include <numbers>
#include <random>

#include "base/numbers.h"
#include "engine/ops/builder.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// The generator of NumPy's RandomState, and so of ONNX's reference evaluator. The standard library's
// distributions would give other numbers on each platform.
class Stream {
 public:
  explicit Stream(uint32_t seed) : engine_(seed) {}

  // In [0, 1).
  double uniform() {
    const uint64_t high = engine_() >> 5;
    return static_cast<double>(high << 26 | engine_() >> 6) * 0x1p-53;
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::mt19937 engine_;
};

// Each run draws new numbers. A seed fixes the whole series of runs, from when the model is loaded.
class RandomOp : public Op {
 public:
  explicit RandomOp(std::optional<uint32_t> seed) : next_seed_(seed ? *seed : std::random_device()()) {}

  Traits traits() const override { return {.random = true}; }

 protected:
  // The step is far from any simple ratio, so nodes with neighbouring seeds do not repeat each other.
  Stream new_stream() const { return Stream(next_seed_.fetch_add(0x9E3779B9, std::memory_order_relaxed)); }

 private:
  mutable std::atomic<uint32_t> next_seed_;
};

std::optional<uint32_t> float_seed(const Attributes& attributes) {
  const auto* seed = attributes.find<float>("seed");
  return seed != nullptr ? std::optional(std::bit_cast<uint32_t>(*seed)) : std::nullopt;
}

std::optional<uint32_t> integer_seed(const Attributes& attributes) {
  const auto* seed = attributes.find<int64_t>("seed");
  return seed != nullptr ? std::optional(static_cast<uint32_t>(*seed)) : std::nullopt;
}

DType dtype_attribute(const Attributes& attributes, DType fallback) {
  return dtype_from_onnx(attributes.get("dtype", static_cast<int64_t>(fallback)));
}

DType require_floating(DType dtype) {
  if (!is_floating(dtype)) fail("a floating-point type is needed, but it has {}", name_of(dtype));
  return dtype;
}

// Sets each element of `out` to draw(that of `in`), in order. Without `in`, it passes 0.
template <class Draw>
void fill(const Tensor* in, Tensor& out, const Draw& draw) {
  std::array<double, 256> values{};
  for (int64_t first = 0; first < out.size(); first += std::ssize(values)) {
    const int64_t count = std::min(std::ssize(values), out.size() - first);
    if (in != nullptr)
      convert_numbers({in->dtype(), in->data(), first}, {DType::kFloat64, values.data()}, count);
    for (int64_t i = 0; i < count; ++i) values[i] = draw(in != nullptr ? values[i] : 0);
    convert_numbers({DType::kFloat64, values.data()}, {out.dtype(), out.data(), first}, count);
  }
}

// Takes its shape from its input, or else from an attribute.
class Noise : public RandomOp {
 public:
  explicit Noise(const Attributes& attributes)
      : RandomOp(float_seed(attributes)), dtype_(dtype_attribute(attributes, DType::kUndefined)) {
    if (const auto* shape = attributes.find<std::vector<int64_t>>("shape")) {
      if (std::ranges::any_of(*shape, [](int64_t size) { return size < 0; })) {
        fail("the shape {} has a negative size", to_string(*shape));
      }
      dims_.emplace(shape->begin(), shape->end());
    }
  }

  void infer(Inference& node) const override {
    if (!node.has(0) && !dims_) fail("the attribute shape is missing");
    const DType fallback = node.has(0) ? node.in(0).dtype : DType::kFloat32;
    node.outputs[0] = {.dtype = require_floating(dtype_ == DType::kUndefined ? fallback : dtype_),
                       .dims = node.has(0) ? node.in(0).dims : dims_};
  }

 private:
  DType dtype_;
  std::optional<Dims> dims_;
};

class RandomUniform final : public Noise {
 public:
  explicit RandomUniform(const Attributes& attributes)
      : Noise(attributes), low_(attributes.get("low", 0.0F)), high_(attributes.get("high", 1.0F)) {}

  void run(const Call& call) const override {
    const double steps = steps_in(call.out(0).dtype());
    Stream stream = new_stream();
    fill(nullptr, call.out(0),
         [&](double) { return low_ + (high_ - low_) * (std::floor(stream.uniform() * steps) / steps); });
  }

 private:
  // Finer steps in [0, 1) could round up to 1.
  static double steps_in(DType dtype) {
    switch (dtype) {
      case DType::kFloat32: return 0x1p24;
      case DType::kFloat16: return 0x1p11;
      case DType::kBfloat16: return 0x1p8;
      default: return 0x1p53;
    }
  }

  double low_;
  double high_;
};

class RandomNormal final : public Noise {
 public:
  explicit RandomNormal(const Attributes& attributes)
      : Noise(attributes), mean_(attributes.get("mean", 0.0F)), scale_(attributes.get("scale", 1.0F)) {}

  void run(const Call& call) const override {
    Stream stream = new_stream();
    fill(nullptr, call.out(0), [&](double) { return mean_ + scale_ * stream.normal(); });
  }

 private:
  double mean_;
  double scale_;
};

class Bernoulli final : public RandomOp {
 public:
  explicit Bernoulli(const Attributes& attributes)
      : RandomOp(float_seed(attributes)), dtype_(dtype_attribute(attributes, DType::kUndefined)) {}

  void infer(Inference& node) const override {
    require_floating(node.in(0).dtype);
    const DType dtype = dtype_ == DType::kUndefined ? node.in(0).dtype : dtype_;
    if (!is_real_number(dtype)) fail("its output cannot be of {}", name_of(dtype));
    node.outputs[0] = {.dtype = dtype, .dims = node.in(0).dims};
  }

  void run(const Call& call) const override {
    Stream stream = new_stream();
    fill(&call.in(0), call.out(0), [&](double chance) { return stream.uniform() < chance ? 1.0 : 0.0; });
  }

 private:
  DType dtype_;
};

class Multinomial final : public RandomOp {
 public:
  explicit Multinomial(const Attributes& attributes)
      : RandomOp(float_seed(attributes)),
        dtype_(dtype_attribute(attributes, DType::kInt32)),
        samples_(attributes.get<int64_t>("sample_size", 1)) {
    if (!Indices::has(dtype_)) fail("its output cannot be of {}", name_of(dtype_));
    if (samples_ < 0) fail("the sample size must not be negative, but is {}", samples_);
  }

  void infer(Inference& node) const override {
    require_floating(node.in(0).dtype);
    require_rank(node, 0, 2);
    node.outputs[0].dims = Dims{node.yields(dtype_) ? node.dims(0)[0] : Dim(), samples_};
  }

  size_t scratch_bytes(const Call& call) const override {
    return std::min(call.in(0).shape()[1], call.in(0).size()) * sizeof(double);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const int64_t classes = in.shape()[1];
    if (classes == 0) fail("there are no classes to choose from");
    const std::span totals(reinterpret_cast<double*>(call.scratch), classes);
    Stream stream = new_stream();
    int64_t drawn = 0;
    fill(nullptr, call.out(0), [&](double) {
      if (drawn % samples_ == 0) {
        convert_numbers({in.dtype(), in.data(), drawn / samples_ * classes}, {DType::kFloat64, totals.data()},
                        classes);
        accumulate_weights(totals);
      }
      ++drawn;
      // The last total is left out of the search, so that even a row with no weight gives a class.
      const auto chosen =
          std::upper_bound(totals.begin(), totals.end() - 1, stream.uniform() * totals.back());
      return static_cast<double>(chosen - totals.begin());
    });
  }

 private:
  // Turns logits into running totals of their weights. One that is not finite weighs nothing.
  static void accumulate_weights(std::span<double> logits) {
    double largest = std::numeric_limits<double>::lowest();
    for (const double logit : logits) largest = std::isfinite(logit) ? std::max(largest, logit) : largest;
    double total = 0;
    for (double& logit : logits) {
      if (std::isfinite(logit)) total += std::exp(logit - largest);
      logit = total;
    }
  }

  DType dtype_;
  int64_t samples_;
};

class Dropout final : public RandomOp {
 public:
  explicit Dropout(const Attributes& attributes) : RandomOp(integer_seed(attributes)) {}

  void infer(Inference& node) const override {
    node.outputs[0] = {.dtype = require_floating(node.in(0).dtype), .dims = node.in(0).dims};
    node.outputs[1] = {.dtype = DType::kBool, .dims = node.in(0).dims};
    if (node.has(1)) require_floating(node.in(1).dtype);
    if (node.has(2) && node.in(2).dtype != DType::kBool) {
      fail("its training mode must be of bool, but is of {}", name_of(node.in(2).dtype));
    }
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    bool* mask = call.wants(1) ? call.out(1).data<bool>() : nullptr;
    if (!call.has(2) || single_integer(call.in(2)) == 0) {
      copy_elements(in, 0, call.out(0), 0, in.size());
      if (mask != nullptr) std::fill_n(mask, in.size(), true);
      return;
    }
    const double ratio = call.has(1) ? single_real(cast_to(call.in(1), DType::kFloat64)) : 0.5;
    if (std::isnan(ratio) || ratio < 0 || ratio >= 1) fail("the ratio must be in [0, 1), but is {}", ratio);
    Stream stream = new_stream();
    fill(&in, call.out(0), [&](double x) {
      const bool kept = stream.uniform() >= ratio;
      if (mask != nullptr) *mask++ = kept;
      return x * (kept ? 1 / (1 - ratio) : 0);
    });
  }
};

bool may_be_training(const Builder& graph, const Request& node) {
  if (!node.has(2)) return false;
  const std::optional<Tensor> mode = graph.type(node.in(2)).contents;
  return !mode || mode->dtype() != DType::kBool || single_integer(*mode) != 0;
}

// Outside training the output is the input, and only a mask needs a node.
std::vector<ValueId> expand_dropout(Builder& graph, const Request& node) {
  const bool training = may_be_training(graph, node);
  if (!training && !node.wants(1)) return {node.in(0)};
  std::vector<ValueId> outputs =
      graph.apply({.name = "Dropout", .make = make_op<Dropout>, .max_inputs = 3, .outputs = 2}, node);
  if (!training) outputs[0] = node.in(0);
  return outputs;
}

// The ratio was an attribute, and so was the mode until opset 7. The mask became bool in opset 10.
std::vector<ValueId> expand_old_dropout(Builder& graph, const Request& node) {
  const bool training = node.opset < 7 && !node.attributes.flag("is_test");
  const ValueId ratio = graph.scalar(node.attributes.get("ratio", 0.5F), DType::kFloat32);
  std::vector<ValueId> outputs = graph.add_all(
      "Dropout", {node.in(0), ratio, graph.scalar(training ? 1 : 0, DType::kBool)}, node.wants(1) ? 2 : 1);
  if (node.wants(1) && node.opset < 10) outputs[1] = graph.cast(outputs[1], graph.dtype(node.in(0)));
  return outputs;
}

}  // namespace

std::vector<OpDef> random_ops() {
  return {
      {"RandomUniform", make_op<RandomUniform>, 1, 0, 0},
      {"RandomUniformLike", make_op<RandomUniform>},
      {"RandomNormal", make_op<RandomNormal>, 1, 0, 0},
      {"RandomNormalLike", make_op<RandomNormal>},
      {"Bernoulli", make_op<Bernoulli>, 15},
      {"Multinomial", make_op<Multinomial>, 7},
      {.name = "Dropout", .outputs = 2, .expand = expand_old_dropout},
      {.name = "Dropout", .since = 12, .max_inputs = 3, .outputs = 2, .expand = expand_dropout},
  };
}

}  // namespace kilter::engine
