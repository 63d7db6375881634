#include <cmath>

#include "engine/ops/builder.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

enum Input : uint8_t { kData, kScale, kBias, kMean, kVariance, kInputCount };

// With the statistics given, one for each channel, and all in one type. Every other form is said with this.
class BatchNormalization final : public Op {
 public:
  explicit BatchNormalization(const Attributes& attributes)
      : epsilon_(attributes.get<float>("epsilon", 1e-5F)) {}

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(common_dtype(node)))) return;
    const Dims& dims = node.dims(kData);
    if (dims.empty()) fail("its input must have a batch, but is a scalar");
    for (size_t i = kScale; i < kInputCount; ++i) require_dims(node, i, {dims.size() > 1 ? dims[1] : 1});
    node.outputs[0].dims = dims;
  }

  void run(const Call& call) const override {
    const AxisView view(call.in(kData).shape(), 1, std::min<size_t>(2, call.in(kData).rank()));
    Floats::visit(call.in(kData).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t plane = 0; plane < view.outer * view.size; ++plane) {
        const auto given = [&](Input input) -> double { return call.in(input).data<T>()[plane % view.size]; };
        const double factor = given(kScale) / std::sqrt(given(kVariance) + epsilon_);
        const double mean = given(kMean);
        const double bias = given(kBias);
        const T* in = call.in(kData).data<T>() + plane * view.inner;
        T* out = call.out(0).data<T>() + plane * view.inner;
        for (int64_t i = 0; i < view.inner; ++i) out[i] = static_cast<T>((in[i] - mean) * factor + bias);
      }
    });
  }

 private:
  double epsilon_;
};

OpDef plain_form() {
  return {.name = "BatchNormalization",
          .make = make_op<BatchNormalization>,
          .min_inputs = kInputCount,
          .max_inputs = kInputCount};
}

bool is_training(const Request& node) {
  if (node.opset < 7) return !node.attributes.flag("is_test");
  if (node.opset >= 14) return node.attributes.flag("training_mode");
  return std::ranges::count(node.wanted, true) > (node.wants(0) ? 1 : 0);
}

// Replaces the given statistics by those of the batch. Gives the outputs after the first.
std::vector<ValueId> measure_batch(Builder& graph, double momentum, std::vector<ValueId>& inputs) {
  const std::optional<Dims> dims = graph.type(inputs[kData]).dims;
  if (!dims) unsupported("in training mode, the rank of its input must be known");
  std::vector<int64_t> axes{0};
  for (int64_t axis = 2; axis < std::ssize(*dims); ++axis) axes.push_back(axis);
  const auto average = [&](ValueId id) { return graph.add("ReduceMean", {id, graph.ints(axes)}); };
  const auto times = [&](ValueId id, double factor) {
    return graph.add("Mul", {id, graph.scalar(factor, graph.dtype(id))});
  };
  const auto update = [&](Input input, ValueId measured) {
    const ValueId kept = times(inputs[input], momentum);
    inputs[input] = graph.add("Reshape", {measured, graph.ints({-1})});
    return graph.add("Add", {kept, times(inputs[input], 1 - momentum)});
  };
  const ValueId mean = average(inputs[kData]);
  const ValueId centred = graph.add("Sub", {inputs[kData], mean});
  const ValueId running_mean = update(kMean, mean);
  const ValueId running_variance = update(kVariance, average(graph.add("Mul", {centred, centred})));
  return {running_mean, running_variance, inputs[kMean], inputs[kVariance]};
}

std::vector<ValueId> expand_batch_normalization(Builder& graph, const Request& node) {
  std::vector<ValueId> inputs = node.inputs;
  const DType dtype = graph.dtype(node.in(kData));
  for (ValueId& id : inputs) {
    if (!is_floating(graph.dtype(id))) unsupported("it does not take the type {}", name_of(graph.dtype(id)));
    id = graph.cast(id, dtype == DType::kFloat64 ? dtype : DType::kFloat32);
  }
  // With spatial=0, each element of an image is a channel of its own.
  const std::optional<Dims> scale_dims = graph.type(node.in(kScale)).dims;
  const bool per_element =
      node.opset < 9 && !node.attributes.flag("spatial", true) && !(scale_dims && scale_dims->size() == 1);
  if (per_element) {
    inputs[kData] = graph.add("Flatten", {inputs[kData]});
    for (size_t i = kScale; i < kInputCount; ++i)
      inputs[i] = graph.add("Reshape", {inputs[i], graph.ints({-1})});
  }
  std::vector<ValueId> outputs;
  if (is_training(node)) outputs = measure_batch(graph, node.attributes.get<float>("momentum", 0.9F), inputs);
  const Attributes attributes{{"epsilon", node.attributes.get<float>("epsilon", 1e-5F)}};
  outputs.insert(outputs.begin(),
                 graph.apply(plain_form(), {std::max(node.opset, 15), inputs, attributes, {true}})[0]);
  for (size_t i = 0; i < node.wanted.size(); ++i) {
    if (!node.wants(i)) continue;
    if (i >= outputs.size()) fail("its output {} exists only in training mode", i);
    const ValueId like = node.in(i == 0 ? kData : kMean);
    if (per_element)
      outputs[i] =
          graph.add("Reshape", {outputs[i], graph.add("Shape", {like})}, {{"allowzero", int64_t{1}}});
    outputs[i] = graph.cast(outputs[i], graph.dtype(like));
  }
  return outputs;
}

OpDef row(int since, size_t outputs) {
  return {.name = "BatchNormalization",
          .since = since,
          .min_inputs = kInputCount,
          .max_inputs = kInputCount,
          .outputs = outputs,
          .expand = expand_batch_normalization};
}

}  // namespace

std::vector<OpDef> batch_normalization_ops() { return {row(1, 5), row(14, 3)}; }

}  // namespace kilter::engine
