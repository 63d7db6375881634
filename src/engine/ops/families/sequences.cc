#include "engine/ir/infer.h"
#include "engine/ops/bodies.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

class ContainerOp : public Op {
 public:
  Traits traits() const override { return {.makes_outputs = true, .takes_containers = true}; }
};

ValueType sequence_of(DType dtype) { return {ValueKind::kSequence, dtype}; }

// Of input 0, which must be a sequence.
DType item_dtype(const Inference& node) {
  const ValueType& type = node.in(0);
  if (type.kind != ValueKind::kSequence || type.optional) {
    fail("its input 0 must be a sequence, but is {}", type_of(type.port()));
  }
  return type.dtype;
}

void require_position(const Inference& node, size_t index) {
  if (!node.has(index)) return;
  require_tensor(node.in(index), "its position");
  Indices::require(node.in(index).dtype);
}

// Input `index` as a position in the sequence, which is `last` if it is absent, and no more than that.
int64_t position_of(const Call& call, size_t index, int64_t last) {
  const int64_t length = std::ssize(call.inputs[0]->items);
  const int64_t position = call.has(index) ? single_integer(call.in(index)) : last;
  if (position < -length || position > last) {
    fail("the position {} is out of range for a sequence of length {}", position, length);
  }
  return position < 0 ? position + length : position;
}

class SequenceEmpty final : public ContainerOp {
 public:
  explicit SequenceEmpty(const Attributes& attributes)
      : dtype_(dtype_from_onnx(attributes.get<int64_t>("dtype", 1))) {
    if (dtype_ == DType::kUndefined) fail("its dtype is undefined");
  }

  void infer(Inference& node) const override { node.outputs[0] = sequence_of(dtype_); }
  void run(const Call& call) const override { *call.outputs[0] = {ValueKind::kSequence}; }

 private:
  DType dtype_;
};

class SequenceConstruct final : public Op {
 public:
  Traits traits() const override { return {.makes_outputs = true}; }
  void infer(Inference& node) const override { node.outputs[0] = sequence_of(common_dtype(node)); }

  void run(const Call& call) const override {
    Value& sequence = *call.outputs[0] = {ValueKind::kSequence};
    size_t bytes = 0;
    for (const Value* input : call.inputs) bytes += footprint(input->tensor);
    require_room(bytes, "its sequence");
    for (const Value* input : call.inputs) sequence.items.push_back(input->tensor.kept());
  }
};

class SequenceLength final : public Op {
 public:
  Traits traits() const override { return {.takes_containers = true}; }

  void infer(Inference& node) const override {
    item_dtype(node);
    node.outputs[0] = {.dtype = DType::kInt64, .dims = Dims()};
  }

  void run(const Call& call) const override {
    *call.out(0).data<int64_t>() = std::ssize(call.inputs[0]->items);
  }
};

class SequenceAt final : public ContainerOp {
 public:
  void infer(Inference& node) const override {
    require_position(node, 1);
    node.outputs[0].dtype = item_dtype(node);
  }

  void run(const Call& call) const override {
    const std::vector<Tensor>& items = call.inputs[0]->items;
    call.out(0) = items[position_of(call, 1, std::ssize(items) - 1)].kept();
  }
};

// The new sequence shares the elements of the old one's items.
class SequenceInsert final : public ContainerOp {
 public:
  void infer(Inference& node) const override {
    require_tensor(node.in(1), "its input 1");
    require_position(node, 2);
    if (item_dtype(node) != node.in(1).dtype) {
      fail("a sequence of {} cannot hold {}", name_of(node.in(0).dtype), name_of(node.in(1).dtype));
    }
    node.outputs[0] = sequence_of(node.in(1).dtype);
  }

  void run(const Call& call) const override {
    const std::vector<Tensor>& old = call.inputs[0]->items;
    const int64_t position = position_of(call, 2, std::ssize(old));
    size_t bytes = footprint(call.in(1));
    for (const Tensor& item : old) bytes += footprint(item);
    require_room(bytes, "its sequence");
    std::vector<Tensor> items;
    items.reserve(old.size() + 1);
    for (const Tensor& item : old) items.push_back(item.kept());
    items.insert(items.begin() + position, call.in(1).kept());
    *call.outputs[0] = {.kind = ValueKind::kSequence, .items = std::move(items)};
  }
};

class SequenceErase final : public ContainerOp {
 public:
  void infer(Inference& node) const override {
    require_position(node, 1);
    node.outputs[0] = sequence_of(item_dtype(node));
  }

  void run(const Call& call) const override {
    const int64_t position = position_of(call, 1, std::ssize(call.inputs[0]->items) - 1);
    std::vector<Tensor>& items = (*call.outputs[0] = call.inputs[0]->kept()).items;
    items.erase(items.begin() + position);
  }
};

class SplitToSequence final : public Op {
 public:
  explicit SplitToSequence(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", 0)), keeps_axis_(attributes.flag("keepdims", true)) {}

  Traits traits() const override { return {.makes_outputs = true}; }

  void infer(Inference& node) const override {
    if (node.in(0).dims) resolve_axis(axis_, node.dims(0).size());
    if (node.has(1)) Indices::require(node.in(1).dtype);
    if (node.has(1) && node.in(1).dims && !node.dims(1).empty()) require_rank(node, 1, 1);
    node.outputs[0] = sequence_of(node.in(0).dtype);
  }

  void run(const Call& call) const override {
    const Tensor& whole = call.in(0);
    const size_t axis = resolve_axis(axis_, whole.rank());
    const AxisView view(whole.shape(), axis);
    Value& sequence = *call.outputs[0] = {ValueKind::kSequence};
    int64_t begin = 0;
    for (const int64_t length : lengths(call.contents(1), view.size)) {
      Shape shape = whole.shape();
      shape[axis] = length;
      if (!keeps_axis_ && !call.has(1)) shape.erase(shape.begin() + axis);
      Tensor& item = sequence.items.emplace_back(whole.dtype(), std::move(shape));
      const int64_t run = length * view.inner;
      for (int64_t o = 0; o < view.outer && run > 0; ++o) {
        copy_elements(whole, (o * view.size + begin) * view.inner, item, o * run, run);
      }
      begin += length;
    }
  }

 private:
  static std::vector<int64_t> lengths(const Tensor* split, int64_t size) {
    if (split != nullptr && split->rank() == 1) {
      require_room(split->size() * footprint({}), "its sequence");
      std::vector<int64_t> given = to_vector<int64_t>(*split);
      int64_t left = size;
      for (const int64_t length : given) left = length < 0 || length > left ? -1 : left - length;
      if (left != 0) fail("its split must hold lengths that add up to {}", size);
      return given;
    }
    const int64_t length = split != nullptr ? single_integer(*split) : 1;
    if (length < 1) fail("its split is {}, but must be positive", length);
    require_room(size / length * footprint({}), "its sequence");
    std::vector<int64_t> equal(size / length, length);
    if (size % length != 0) equal.push_back(size % length);
    return equal;
  }

  int64_t axis_;
  bool keeps_axis_;
};

class ConcatFromSequence final : public ContainerOp {
 public:
  explicit ConcatFromSequence(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis")), new_axis_(attributes.flag("new_axis")) {}

  void infer(Inference& node) const override { node.outputs[0].dtype = item_dtype(node); }

  void run(const Call& call) const override {
    const std::vector<Tensor>& items = call.inputs[0]->items;
    if (items.empty()) fail("its sequence is empty");
    const size_t axis = resolve_axis(axis_, items[0].rank() + (new_axis_ ? 1 : 0));
    Tensor& whole = call.out(0) = Tensor(items[0].dtype(), joined_shape(items, axis));
    if (whole.size() == 0) return;
    const AxisView view(whole.shape(), axis);
    int64_t offset = 0;
    for (const Tensor& item : items) {
      const int64_t run = item.size() / view.outer;
      for (int64_t o = 0; o < view.outer; ++o) {
        copy_elements(item, o * run, whole, o * view.size * view.inner + offset, run);
      }
      offset += run;
    }
  }

 private:
  Shape joined_shape(const std::vector<Tensor>& items, size_t axis) const {
    Shape shape = items[0].shape();
    Dim total = 0;
    for (const Tensor& item : items) {
      if (!new_axis_ && item.rank() == shape.size()) shape[axis] = item.shape()[axis];
      if (item.shape() != shape)
        fail("cannot join {} and {}", to_string(items[0].shape()), to_string(item.shape()));
      total = total + (new_axis_ ? 1 : shape[axis]);
    }
    if (new_axis_) shape.insert(shape.begin() + axis, 0);
    shape[axis] = total.size;
    require_allowed(items[0].dtype(), Dims(shape.begin(), shape.end()));
    return shape;
  }

  int64_t axis_;
  bool new_axis_;
};

class Optional final : public ContainerOp {
 public:
  explicit Optional(const Attributes& attributes)
      : declared_(ValueType::of(attributes.get<Port>("type", {})).bare()) {}

  void infer(Inference& node) const override {
    node.outputs[0] = node.has(0) ? node.in(0) : declared_;
    if (node.outputs[0].dtype == DType::kUndefined) fail("it needs an input or a type");
    node.outputs[0].optional = true;
  }

  void run(const Call& call) const override {
    *call.outputs[0] = call.has(0) ? call.inputs[0]->kept() : Value{ValueKind::kNone};
  }

 private:
  ValueType declared_;
};

class OptionalGetElement final : public ContainerOp {
 public:
  void infer(Inference& node) const override {
    node.outputs[0] = node.in(0);
    node.outputs[0].optional = false;
  }

  void run(const Call& call) const override {
    if (call.inputs[0]->kind == ValueKind::kNone) fail("its optional input is empty");
    *call.outputs[0] = call.inputs[0]->kept();
  }
};

class OptionalHasElement final : public Op {
 public:
  Traits traits() const override { return {.takes_containers = true}; }
  void infer(Inference& node) const override { node.outputs[0] = {.dtype = DType::kBool, .dims = Dims()}; }

  void run(const Call& call) const override {
    *call.out(0).data<bool>() = call.has(0) && call.inputs[0]->kind != ValueKind::kNone;
  }
};

}  // namespace

std::vector<OpDef> sequences_ops() {
  return {
      {"SequenceEmpty", make_op<SequenceEmpty>, 11, 0, 0},
      {"SequenceConstruct", make_op<SequenceConstruct>, 11, 1, OpDef::kAny},
      {"SequenceLength", make_op<SequenceLength>, 11},
      {"SequenceAt", make_op<SequenceAt>, 11, 2, 2},
      {"SequenceInsert", make_op<SequenceInsert>, 11, 2, 3},
      {"SequenceErase", make_op<SequenceErase>, 11, 1, 2},
      {"SplitToSequence", make_op<SplitToSequence>, 11, 1, 2},
      {"ConcatFromSequence", make_op<ConcatFromSequence>, 11},
      {"Optional", make_op<Optional>, 15, 0, 1},
      {"OptionalGetElement", make_op<OptionalGetElement>, 15},
      {"OptionalHasElement", make_op<OptionalHasElement>, 15, 0, 1},
  };
}

}  // namespace kilter::engine
