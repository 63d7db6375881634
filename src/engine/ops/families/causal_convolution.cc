#include "engine/ops/activations.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/matrix_product.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// The standard's body for it exists only where the sizes are numbers.
class CausalConvWithState final : public Op {
 public:
  explicit CausalConvWithState(const Attributes& attributes)
      : swish_(attributes.choice("activation", {"none", "silu", "swish"}) != 0) {}

  void infer(Inference& node) const override {
    require_rank(node, kData, 3);
    node.outputs[1].dtype = Floats::require(common_dtype(node));
    if (!node.yields(node.outputs[1].dtype)) return;
    const Dims& in = node.dims(kData);
    require_dims(node, kWeights, {in[1], 1, Dim()});
    require_dims(node, kBias, {in[1]});
    const Dim& taps = node.dims(kWeights)[2];
    if (taps.size == 0) fail("its kernel is empty");
    const Dims state{in[0], in[1], taps - 1};
    require_dims(node, kPast, state);
    node.outputs[0].dims = in;
    node.outputs[1].dims = state;
  }

  double flops(const Inference& node) const override {
    return 2 * count_elements(node.dims(kData)) * static_cast<double>(node.dims(kWeights)[2].size);
  }

  void run(const Call& call) const override {
    const Shape& shape = call.in(kData).shape();
    Floats::visit(call.in(kData).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t line = 0; line < shape[0] * shape[1]; ++line) convolve<T>(call, line, line % shape[1]);
    });
  }

 private:
  enum Input : uint8_t { kData, kWeights, kBias, kPast };

  template <class T>
  void convolve(const Call& call, int64_t line, int64_t channel) const {
    const int64_t length = call.in(kData).shape()[2];
    const int64_t taps = call.in(kWeights).shape()[2];
    const int64_t carried = taps - 1;
    const auto past_then_data = [&](int64_t at) -> T {
      if (at >= carried) return call.in(kData).data<T>()[line * length + at - carried];
      return call.has(kPast) ? call.in(kPast).data<T>()[line * carried + at] : 0;
    };
    const T* weights = call.in(kWeights).data<T>() + channel * taps;
    for (int64_t at = 0; at < length; ++at) {
      double sum = call.has(kBias) ? call.in(kBias).data<T>()[channel] : 0;
      for (int64_t tap = 0; tap < taps; ++tap)
        sum += static_cast<double>(weights[tap]) * past_then_data(at + tap);
      call.out(0).data<T>()[line * length + at] = static_cast<T>(swish_ ? sum * sigmoid(sum) : sum);
    }
    for (int64_t at = 0; call.wants(1) && at < carried; ++at) {
      call.out(1).data<T>()[line * carried + at] = past_then_data(length + at);
    }
  }

  bool swish_;
};

}  // namespace

std::vector<OpDef> causal_convolution_ops() {
  return {{.name = "CausalConvWithState",
           .make = make_op<CausalConvWithState>,
           .since = 27,
           .min_inputs = 2,
           .max_inputs = 4,
           .outputs = 2,
           .widen = Widen::kHalves,
           .narrowed_outputs = 0b11}};
}

}  // namespace kilter::engine
