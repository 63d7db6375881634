#include "base/text.h"
#include "engine/ops/bodies.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

class ControlFlow : public Op {
 public:
  Traits traits() const final { return {.makes_outputs = true, .takes_containers = true}; }
};

void require_scalar(const ValueType& type, DType dtype, std::string_view what) {
  if (type.dtype == DType::kUndefined || (type.is_tensor() && type.dtype == dtype)) return;
  fail("{} must be one {}, but is {}", what, name_of(dtype), type_of(type.port()));
}

// Empty if only a run tells.
std::optional<bool> truth_of(const ValueType& condition) {
  if (!condition.contents || condition.contents->size() != 1) return std::nullopt;
  return single_integer(*condition.contents) != 0;
}

class If final : public ControlFlow {
 public:
  void infer(Inference& node) const override {
    require_scalar(node.in(0), DType::kBool, "its condition");
    for (const BodyTypes* branch : node.bodies) require_output_count(node, *branch);
    const std::optional<bool> condition = truth_of(node.in(0));
    if (condition) {
      node.outputs = node.bodies[*condition ? 0 : 1]->outputs_for({});
      node.elements = node.outputs[0].elements();
      const std::vector<ValueType> other = node.bodies[*condition ? 1 : 0]->outputs();
      for (size_t i = 0; i < other.size(); ++i) node.outputs[i].optional |= other[i].optional;
      return;
    }
    std::ranges::transform(node.bodies[0]->outputs_for({}), node.bodies[1]->outputs_for({}),
                           node.outputs.begin(), either);
  }

  void run(const Call& call) const override {
    const std::span<const Value> outputs = call.bodies[single_integer(call.in(0)) != 0 ? 0 : 1]->run({});
    for (size_t i = 0; i < outputs.size(); ++i) *call.outputs[i] = outputs[i].kept();
  }
};

// The scan outputs of a loop whose length is not known until it ends.
class GrowingRows {
 public:
  GrowingRows(size_t outputs, int64_t max_count) : columns_(outputs), max_count_(max_count) {}

  void append(std::span<const Value> outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (count_ == 0) columns_[i].row_shape = outputs[i].tensor.shape();
      require_same_shape(outputs[i].tensor, columns_[i].row_shape);
    }
    if (count_ == capacity_) grow(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& row = outputs[i].tensor;
      copy_elements(row, 0, columns_[i].elements, count_ * row.size(), row.size());
    }
    ++count_;
  }

  // `output` has the planned shape, which is all that there is to go by after no iteration.
  void finish(size_t index, Tensor& output) const {
    if (count_ == 0) {
      output = Tensor(output.dtype(), output.rank() == 0 ? Shape{0} : output.shape());
      return;
    }
    Shape shape = columns_[index].row_shape;
    shape.insert(shape.begin(), count_);
    output = columns_[index].elements.rows(0, element_count(shape)).reshaped(shape);
  }

 private:
  struct Column {
    Shape row_shape;
    Tensor elements;
  };

  void grow(std::span<const Value> outputs) {
    capacity_ = std::min(std::max<int64_t>(2 * capacity_, 1), max_count_);
    size_t row_bytes = 0;
    for (const Value& output : outputs) row_bytes += footprint(output.tensor) - footprint({});
    require_room(row_bytes * capacity_, "its scan outputs");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& row = outputs[i].tensor;
      Tensor larger(row.dtype(), {capacity_ * row.size()});
      copy_elements(columns_[i].elements, 0, larger, 0, count_ * row.size());
      columns_[i].elements = std::move(larger);
    }
  }

  std::vector<Column> columns_;
  int64_t max_count_;
  int64_t count_ = 0;
  int64_t capacity_ = 0;
};

// The body's condition is obeyed even if the node has no condition input. The standard's text ignores
// it then, but ONNX Runtime does not, and that is what such a model was tested with.
class Loop final : public ControlFlow {
 public:
  std::vector<ValueType> body_inputs(const Inference& node, size_t /*count*/) const override {
    std::vector<ValueType> inputs = first_inputs(node);
    for (size_t i = kFirstCarried; i < inputs.size(); ++i) inputs[i] = inputs[i].bare();
    return inputs;
  }

  void infer(Inference& node) const override {
    if (node.has(0)) require_scalar(node.in(0), DType::kInt64, "its trip count");
    if (node.has(1)) require_scalar(node.in(1), DType::kBool, "its condition");
    const std::vector<ValueType> inputs = first_inputs(node);
    const size_t carried = inputs.size() - kFirstCarried;
    if (node.outputs.size() < carried) {
      fail("it carries {}, but has {}", count_of(static_cast<int64_t>(carried), "value"),
           count_of(std::ssize(node.outputs), "output"));
    }
    require_output_count(node, *node.bodies[0], 1);
    const Iterations types(*node.bodies[0], inputs, kFirstCarried, 1, carried);
    require_scalar(types.every[0], DType::kBool, "its body's condition");
    const Dim count = iteration_count(node, types.every[0]);
    for (size_t i = 0; i < carried; ++i)
      node.outputs[i] = count.size > 0 ? types.every[1 + i] : types.carried[i];
    for (size_t i = carried; i < node.outputs.size(); ++i) {
      // Every iteration must give the shape that the first gives.
      ValueType& output = node.outputs[i] = types.first[1 + i];
      require_tensor(types.every[1 + i], "a scan output");
      if (output.dims) output.dims->insert(output.dims->begin(), count);
    }
  }

  void run(const Call& call) const override {
    const int64_t trips = call.has(0) ? single_integer(call.in(0)) : std::numeric_limits<int64_t>::max();
    bool goes_on = !call.has(1) || single_integer(call.in(1)) != 0;
    int64_t iteration = 0;
    std::vector<Value> inputs{{.tensor = Tensor::view(DType::kInt64, {}, &iteration)},
                              {.tensor = Tensor::view(DType::kBool, {}, &goes_on)}};
    for (size_t i = kFirstCarried; i < call.inputs.size(); ++i) inputs.push_back(borrowed(*call.inputs[i]));
    std::vector<Carried> carried(inputs.size() - kFirstCarried);
    GrowingRows scanned(call.outputs.size() - carried.size(), trips);
    while (goes_on && iteration < trips) {
      const std::span<const Value> outputs = call.bodies[0]->run(inputs);
      scanned.append(outputs.subspan(1 + carried.size()));
      for (size_t i = 0; i < carried.size(); ++i)
        carried[i].hand_over(outputs[1 + i], inputs[kFirstCarried + i]);
      goes_on = single_integer(outputs[0].tensor) != 0;
      ++iteration;
    }
    for (size_t i = 0; i < carried.size(); ++i) *call.outputs[i] = inputs[kFirstCarried + i].kept();
    for (size_t i = carried.size(); i < call.outputs.size(); ++i)
      scanned.finish(i - carried.size(), call.out(i));
  }

 private:
  static constexpr size_t kFirstCarried = 2;

  static std::vector<ValueType> first_inputs(const Inference& node) {
    std::vector<ValueType> inputs{{.dtype = DType::kInt64, .dims = Dims()},
                                  ValueType::constant(Tensor::of<bool>({}, {true}))};
    for (size_t i = kFirstCarried; i < node.inputs.size(); ++i) {
      if (!node.has(i)) fail("its input {} is required", i);
      inputs.push_back(node.in(i));
    }
    return inputs;
  }

  static Dim iteration_count(const Inference& node, const ValueType& body_condition) {
    const std::optional<bool> starts = node.has(1) ? truth_of(node.in(1)) : true;
    const Tensor* trips = node.contents(0);
    if (starts == false || (trips != nullptr && single_integer(*trips) <= 0)) return 0;
    const bool never_breaks = starts == true && truth_of(body_condition) == true;
    return trips != nullptr && never_breaks ? single_integer(*trips) : Dim();
  }
};

class SequenceMap final : public ControlFlow {
 public:
  std::vector<ValueType> body_inputs(const Inference& node, size_t /*count*/) const override {
    std::vector<ValueType> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.has(i)) fail("its input {} is required", i);
      const ValueType& type = node.in(i);
      inputs.push_back(type.kind == ValueKind::kSequence ? ValueType{.dtype = type.dtype} : type);
    }
    return inputs;
  }

  void infer(Inference& node) const override {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueType& type = node.in(i);
      if ((type.kind == ValueKind::kSequence && !type.optional) || (i > 0 && type.is_tensor())) continue;
      fail("its input {} must be a sequence, but is {}", i, type_of(type.port()));
    }
    require_output_count(node, *node.bodies[0]);
    std::ranges::transform(node.bodies[0]->outputs(), node.outputs.begin(), [](const ValueType& item) {
      require_tensor(item, "an output of its body");
      return ValueType{ValueKind::kSequence, item.dtype};
    });
  }

  void run(const Call& call) const override {
    const size_t length = call.inputs[0]->items.size();
    for (const Value* input : call.inputs) {
      if (input->kind != ValueKind::kSequence || input->items.size() == length) continue;
      fail("its sequences have the lengths {} and {}", length, input->items.size());
    }
    for (Value* output : call.outputs) *output = {ValueKind::kSequence};
    std::vector<Value> inputs(call.inputs.size());
    size_t bytes = 0;
    for (size_t item = 0; item < length; ++item) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Value& input = *call.inputs[i];
        inputs[i].tensor.borrow(input.kind == ValueKind::kSequence ? input.items[item] : input.tensor);
      }
      const std::span<const Value> outputs = call.bodies[0]->run(inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        require_room(bytes += footprint(outputs[i].tensor), "its sequences");
        call.outputs[i]->items.push_back(outputs[i].tensor.kept());
      }
    }
  }
};

}  // namespace

std::vector<OpDef> control_flow_ops() {
  constexpr size_t kAny = OpDef::kAny;
  return {
      {.name = "If", .make = make_op<If>, .outputs = kAny, .bodies = {"then_branch", "else_branch"}},
      {.name = "Loop",
       .make = make_op<Loop>,
       .min_inputs = 0,
       .max_inputs = kAny,
       .outputs = kAny,
       .bodies = {"body"}},
      {.name = "SequenceMap",
       .make = make_op<SequenceMap>,
       .since = 17,
       .max_inputs = kAny,
       .outputs = kAny,
       .bodies = {"body"}},
  };
}

}  // namespace kilter::engine
