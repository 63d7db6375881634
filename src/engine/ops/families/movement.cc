#include "engine/ops/builder.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// Element `at` of `indices`, as a position along an axis of `size`.
int64_t read_index(const Tensor& indices, int64_t at, int64_t size) {
  const int64_t index =
      indices.dtype() == DType::kInt64 ? indices.data<int64_t>()[at] : indices.data<int32_t>()[at];
  if (index < -size || index >= size) fail("the index {} is out of range for a dimension of {}", index, size);
  return index < 0 ? index + size : index;
}

// The same elements under another shape.
class Copy : public Op {
 public:
  Traits traits() const override { return {.view = true}; }
  void run(const Call& call) const final { copy_elements(call.in(0), 0, call.out(0), 0, call.in(0).size()); }
};

// A value's name is all that Identity changes, so it needs no node, whatever the kind of value.
std::vector<ValueId> expand_identity(Builder& /*graph*/, const Request& node) { return {node.in(0)}; }

class Flatten final : public Copy {
 public:
  explicit Flatten(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", 1)) {}

  void infer(Inference& node) const override {
    if (!node.yields(node.in(0).dtype)) return;
    const std::span<const Dim> dims = node.dims(0);
    const size_t axis = axis_ == std::ssize(dims) ? dims.size() : resolve_axis(axis_, dims.size());
    node.outputs[0].dims = Dims{product(dims.first(axis)), product(dims.subspan(axis))};
  }

 private:
  int64_t axis_;
};

class Reshape final : public Copy {
 public:
  explicit Reshape(const Attributes& attributes)
      : allow_zero_(attributes.get<int64_t>("allowzero", 0) != 0) {}

  void infer(Inference& node) const override {
    TypeSet<int64_t>::require(node.in(1).dtype);
    const std::optional<Tensor>& request = node.in(1).contents;
    if (!node.yields(node.in(0).dtype) || !request) return;
    const Dims& from = node.dims(0);
    Dims to;
    std::optional<size_t> open;
    for (const int64_t size : request->values<int64_t>()) {
      const bool copies = size == 0 && !allow_zero_;
      if (size < -1 || (size == -1 && open) || (copies && to.size() >= from.size())) refuse(from, *request);
      if (size == -1) open = to.size();
      to.push_back(copies ? from[to.size()] : Dim(size == -1 ? 1 : size));
    }
    const Dim total = product(from);
    const Dim placed = product(to);
    const bool counted = total.known() && placed.known();
    if (counted && (open ? placed.size == 0 || total.size % placed.size != 0 : total != placed)) {
      refuse(from, *request);
    }
    if (open) to[*open] = counted ? Dim(total.size / placed.size) : Dim();
    node.outputs[0].dims = std::move(to);
  }

 private:
  [[noreturn]] static void refuse(const Dims& from, const Tensor& request) {
    fail("cannot reshape {} to {}", to_string(from), to_string(to_vector<int64_t>(request)));
  }

  bool allow_zero_;
};

class Concat final : public Op {
 public:
  explicit Concat(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis")) {}

  void infer(Inference& node) const override {
    if (!node.yields(common_dtype(node))) return;
    Dims dims = node.dims(0);
    const size_t axis = resolve_axis(axis_, dims.size());
    for (size_t k = 1; k < node.inputs.size(); ++k) {
      const Dims& next = node.dims(k);
      if (next.size() != dims.size()) fail("cannot join {} and {}", to_string(node.dims(0)), to_string(next));
      for (size_t i = 0; i < dims.size(); ++i) {
        if (i != axis) dims[i] = unify(dims[i], next[i]);
      }
      int64_t size = 0;
      const bool known = dims[axis].known() && next[axis].known() &&
                         !__builtin_add_overflow(dims[axis].size, next[axis].size, &size);
      dims[axis] = known ? Dim(size) : Dim();
    }
    node.outputs[0].dims = std::move(dims);
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    const size_t axis = resolve_axis(axis_, out.rank());
    const AxisView whole(out.shape(), axis);
    int64_t offset = 0;
    for (const Value* value : call.inputs) {
      const Tensor* in = &value->tensor;
      const int64_t run = in->shape()[axis] * whole.inner;
      for (int64_t o = 0; o < whole.outer; ++o) {
        copy_elements(*in, o * run, out, o * whole.size * whole.inner + offset, run);
      }
      offset += run;
    }
  }

 private:
  int64_t axis_;
};

class Gather final : public Op {
 public:
  explicit Gather(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", 0)) {}

  void infer(Inference& node) const override {
    Indices::require(node.in(1).dtype);
    if (!node.yields(node.in(0).dtype)) return;
    Dims dims = node.dims(0);
    const auto axis = static_cast<ptrdiff_t>(resolve_axis(axis_, dims.size()));
    dims.insert(dims.erase(dims.begin() + axis), node.dims(1).begin(), node.dims(1).end());
    node.outputs[0].dims = std::move(dims);
  }

  void run(const Call& call) const override {
    const Tensor& indices = call.in(1);
    const AxisView view(call.in(0).shape(), resolve_axis(axis_, call.in(0).rank()));
    for (int64_t o = 0; o < view.outer; ++o) {
      for (int64_t i = 0; i < indices.size(); ++i) {
        copy_elements(call.in(0), (o * view.size + read_index(indices, i, view.size)) * view.inner,
                      call.out(0), (o * indices.size() + i) * view.inner, view.inner);
      }
    }
  }

 private:
  int64_t axis_;
};

class GatherElements final : public Op {
 public:
  explicit GatherElements(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", 0)) {}

  void infer(Inference& node) const override {
    Indices::require(node.in(1).dtype);
    if (!node.yields(node.in(0).dtype)) return;
    const Dims& data = node.dims(0);
    const Dims& indices = node.dims(1);
    const size_t axis = resolve_axis(axis_, data.size());
    bool fits = data.size() == indices.size();
    for (size_t i = 0; fits && i < data.size(); ++i) {
      fits = i == axis || !data[i].known() || indices[i].size <= data[i].size;
    }
    if (!fits) fail("indices of shape {} do not fit data of shape {}", to_string(indices), to_string(data));
    node.outputs[0].dims = indices;
  }

  void run(const Call& call) const override {
    const Tensor& data = call.in(0);
    const size_t axis = resolve_axis(axis_, data.rank());
    Strides strides = broadcast_strides(data.shape(), data.rank());
    const int64_t step = std::exchange(strides[axis], 0);
    for_each_strided<1>(call.out(0).shape(), {strides}, [&](int64_t index, const auto& at) {
      copy_elements(data, at[0] + step * read_index(call.in(1), index, data.shape()[axis]), call.out(0),
                    index, 1);
    });
  }

 private:
  int64_t axis_;
};

}  // namespace

std::vector<OpDef> movement_ops() {
  return {
      {.name = "Identity", .expand = expand_identity},
      {"Flatten", make_op<Flatten>},
      {"Reshape", make_op<Reshape>, 5, 2, 2},
      {"Concat", make_op<Concat>, 4, 1, OpDef::kAny},
      {"Gather", make_op<Gather>, 1, 2, 2},
      {"GatherElements", make_op<GatherElements>, 11, 2, 2},
  };
}

}  // namespace kilter::engine
