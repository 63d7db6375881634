#include "engine/ops/fused.h"

#include "engine/ops/input_shapes.h"
#include "engine/ops/registry.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

class Clamped : public Op {
 public:
  Clamped(std::string_view type, const Attributes& attributes)
      : plain_(newest_op(type).make(attributes, newest_opset(""))), clamp_(Clamp::of(attributes)) {}

  void infer(Inference& node) const override {
    TypeSet<float>::require(common_dtype(node));
    plain_->infer(node);
  }

  double flops(const Inference& node) const final { return plain_->flops(node); }
  size_t scratch_bytes(const Call& call) const final { return plain_->scratch_bytes(call); }

  void run(const Call& call) const final {
    plain_->run(call);
    add_bias(call);
    for (float& value : call.out(0).values<float>())
      value = std::min(std::max(value, clamp_.low), clamp_.high);
  }

 private:
  // For an operator that takes none itself.
  virtual void add_bias(const Call& /*call*/) const {}

  std::shared_ptr<const Op> plain_;
  Clamp clamp_;
};

class FusedMatMul final : public Clamped {
 public:
  explicit FusedMatMul(const Attributes& attributes) : Clamped("MatMul", attributes) {}

  void infer(Inference& node) const override {
    Clamped::infer(node);
    if (node.outputs[0].dims) require_broadcasts_to(node, 2, *node.outputs[0].dims);
  }

 private:
  void add_bias(const Call& call) const override {
    if (!call.has(2)) return;
    const std::span<const float> bias = call.in(2).values<float>();
    const std::span<float> out = call.out(0).values<float>();
    for (size_t i = 0; i < out.size(); ++i) out[i] += bias[i % bias.size()];
  }
};

std::shared_ptr<const Op> make_conv(const Attributes& attributes, int /*opset*/) {
  return std::make_shared<Clamped>("Conv", attributes);
}

std::shared_ptr<const Op> make_gemm(const Attributes& attributes, int /*opset*/) {
  return std::make_shared<Clamped>("Gemm", attributes);
}

OpDef fused_row(std::string_view name, decltype(OpDef::make) make) {
  return {.name = name, .make = make, .min_inputs = 2, .max_inputs = 3, .domain = kFusedDomain};
}

}  // namespace

std::vector<OpDef> fused_ops() {
  return {
      fused_row("FusedConv", make_conv),
      fused_row("FusedGemm", make_gemm),
      fused_row("FusedMatMul", make_op<FusedMatMul>),
  };
}

}  // namespace kilter::engine
