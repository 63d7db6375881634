#include <bitset>

#include "engine/ops/activations.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

using AxisSet = std::bitset<kMaxRank>;

Dims reduced_dims(const Dims& dims, AxisSet axes, bool keep_dims) {
  Dims result;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!axes[axis] || keep_dims) result.push_back(axes[axis] ? Dim(1) : dims[axis]);
  }
  return result;
}

class ReduceSum final : public Op {
 public:
  explicit ReduceSum(const Attributes& attributes)
      : axes_(attributes.get<std::vector<int64_t>>("axes", {})),
        keep_dims_(attributes.get<int64_t>("keepdims", 1) != 0),
        none_means_none_(attributes.get<int64_t>("noop_with_empty_axes", 0) != 0) {}

  void infer(Inference& node) const override {
    if (node.has(1)) TypeSet<int64_t>::require(node.in(1).dtype);
    if (!node.yields(Numbers::require(node.in(0).dtype))) return;
    const Tensor* given = nullptr;
    if (node.has(1)) {
      const std::optional<Tensor>& contents = node.in(1).contents;
      if (!contents) return;
      given = &*contents;
    }
    node.outputs[0].dims = reduced_dims(node.dims(0), axis_set(given, node.dims(0).size()), keep_dims_);
  }

  size_t scratch_bytes(const Call& call) const override { return call.out(0).size() * sizeof(double); }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const AxisSet axes = axis_set(call.contents(1), in.rank());
    Strides strides{};
    int64_t stride = 1;
    for (size_t axis = in.rank(); axis-- > 0;) {
      if (!axes[axis]) strides[axis] = std::exchange(stride, stride * in.shape()[axis]);
    }
    Numbers::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
      const std::span totals(reinterpret_cast<Total*>(call.scratch), call.out(0).size());
      std::ranges::fill(totals, 0);
      for_each_strided<1>(in.shape(), {strides}, [&](int64_t index, const auto& at) {
        totals[at[0]] += static_cast<Total>(in.data<T>()[index]);
      });
      std::ranges::transform(totals, call.out(0).data<T>(),
                             [](Total total) { return static_cast<T>(total); });
    });
  }

 private:
  AxisSet axis_set(const Tensor* given, size_t rank) const {
    const std::span<const int64_t> listed = given != nullptr ? given->values<int64_t>() : axes_;
    AxisSet axes;
    for (const int64_t axis : listed) axes.set(resolve_axis(axis, rank));
    return listed.empty() && !none_means_none_ ? axes.set() : axes;
  }

  std::vector<int64_t> axes_;  // an input from opset 13
  bool keep_dims_;
  bool none_means_none_;
};

class ArgMax final : public Op {
 public:
  explicit ArgMax(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", 0)),
        keep_dims_(attributes.get<int64_t>("keepdims", 1) != 0),
        last_wins_(attributes.get<int64_t>("select_last_index", 0) != 0) {}

  void infer(Inference& node) const override {
    Numbers::require(node.in(0).dtype);
    if (!node.yields(DType::kInt64)) return;
    const size_t axis = resolve_axis(axis_, node.dims(0).size());
    if (node.dims(0)[axis].size == 0) fail("axis {} is empty, so it has no largest element", axis);
    node.outputs[0].dims = reduced_dims(node.dims(0), AxisSet().set(axis), keep_dims_);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const AxisView view(in.shape(), resolve_axis(axis_, in.rank()));
    Numbers::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      view.for_each_line([&](int64_t first, int64_t line) {
        const T* values = in.data<T>() + first;
        int64_t best = 0;
        for (int64_t i = 1; i < view.size; ++i) {
          const T value = values[i * view.inner];
          const T leader = values[best * view.inner];
          best = value > leader || (last_wins_ && value == leader) ? i : best;
        }
        call.out(0).data<int64_t>()[line] = best;
      });
    });
  }

 private:
  int64_t axis_;
  bool keep_dims_;
  bool last_wins_;
};

class Softmax final : public Op {
 public:
  Softmax(const Attributes& attributes, int opset)
      : flattens_(opset < 13), axis_(attributes.get<int64_t>("axis", flattens_ ? 1 : -1)) {}

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(node.in(0).dtype))) return;
    resolve_axis(axis_, node.dims(0).size());
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const size_t axis = resolve_axis(axis_, in.rank());
    const AxisView view(in.shape(), axis, flattens_ ? in.rank() : axis + 1);
    Floats::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      view.for_each_line([&](int64_t first, int64_t /*line*/) {
        softmax(in.data<T>() + first, call.out(0).data<T>() + first, view.size, view.inner);
      });
    });
  }

 private:
  bool flattens_;  // whether the axes from `axis_` on count as one
  int64_t axis_;
};

}  // namespace

std::vector<OpDef> reduction_ops() {
  return {
      {"ReduceSum", make_op<ReduceSum>, 1, 1, 2},
      {"ArgMax", make_op<ArgMax>},
      {"Softmax", make_op<Softmax>},
  };
}

}  // namespace kilter::engine
