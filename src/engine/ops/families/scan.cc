#include "base/text.h"
#include "engine/ir/infer.h"
#include "engine/ops/bodies.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// The parts of a tensor that leave out the axes [begin, end).
class Slices {
 public:
  Slices(const Tensor& whole, size_t begin, size_t end) : whole_(&whole), view_(whole.shape(), begin, end) {
    Shape shape = whole.shape();
    shape.erase(shape.begin() + begin, shape.begin() + end);
    part_ = Tensor(whole.dtype(), std::move(shape));
  }

  // Valid until the next call.
  const Tensor& at(int64_t index) {
    for (int64_t o = 0; o < view_.outer && view_.inner > 0; ++o) {
      copy_elements(*whole_, (o * view_.size + index) * view_.inner, part_, o * view_.inner, view_.inner);
    }
    return part_;
  }

 private:
  const Tensor* whole_;
  AxisView view_;
  Tensor part_;
};

// Joins parts of one shape along new axes of these sizes. Parts that are never put are zeros.
class Stack {
 public:
  Stack(Shape sizes, int64_t axis) : sizes_(std::move(sizes)), axis_(axis) {}

  void put(int64_t index, const Tensor& part) {
    if (!view_) allocate(part.dtype(), part.shape());
    require_same_shape(part, part_shape_);
    for (int64_t o = 0; o < view_->outer && view_->inner > 0; ++o) {
      copy_elements(part, o * view_->inner, whole_, (o * view_->size + index) * view_->inner, view_->inner);
    }
  }

  // `output` has the planned shape, which is all that there is to go by if no part was put.
  void finish(Tensor& output) {
    if (!view_) {
      Shape shape = output.shape();
      if (shape.size() < sizes_.size()) {
        shape.clear();
        axis_ = 0;
      } else {
        const auto first = shape.begin() + resolve_axis(axis_, shape.size());
        shape.erase(first, first + std::ssize(sizes_));
      }
      allocate(output.dtype(), shape);
    }
    output = whole_;
  }

 private:
  void allocate(DType dtype, const Shape& part_shape) {
    Shape shape = part_shape_ = part_shape;
    const size_t axis = resolve_axis(axis_, shape.size() + 1);
    shape.insert(shape.begin() + axis, sizes_.begin(), sizes_.end());
    require_allowed(dtype, Dims(shape.begin(), shape.end()));
    view_.emplace(shape, axis, axis + sizes_.size());
    whole_ = Tensor(dtype, std::move(shape));
  }

  Shape sizes_;
  int64_t axis_;
  Shape part_shape_;
  std::optional<AxisView> view_;
  Tensor whole_;
};

// A list attribute with an entry for each scan input or output, or with none, which means all 0.
class PerScan {
 public:
  PerScan(const Attributes& attributes, std::string_view name)
      : name_(name), items_(attributes.get<std::vector<int64_t>>(name, {})) {}

  int64_t operator[](size_t index) const { return index < items_.size() ? items_[index] : 0; }

  void require_count(size_t count) const {
    if (items_.empty() || items_.size() == count) return;
    fail("its {} has {}, but must have {}", name_, count_of(std::ssize(items_), "value"), count);
  }

  void require_flags(size_t count) const {
    require_count(count);
    for (const int64_t item : items_) {
      if (item != 0 && item != 1) fail("its {} must be 0 or 1, not {}", name_, item);
    }
  }

 private:
  std::string_view name_;
  std::vector<int64_t> items_;
};

// At opset 8 the first input is sequence_lens, every other value has a batch axis in front, and the
// axis after that is scanned.
class Scan final : public Op {
 public:
  Scan(const Attributes& attributes, int opset)
      : batch_axes_(opset < 9 ? 1 : 0),
        scan_inputs_(attributes.get<int64_t>("num_scan_inputs")),
        input_axes_(batched() ? Attributes() : attributes, "scan_input_axes"),
        output_axes_(batched() ? Attributes() : attributes, "scan_output_axes"),
        input_reversed_(attributes, batched() ? "directions" : "scan_input_directions"),
        output_reversed_(batched() ? Attributes() : attributes, "scan_output_directions") {}

  Traits traits() const override { return {.makes_outputs = true}; }

  std::vector<ValueType> body_inputs(const Inference& node, size_t /*count*/) const override {
    std::vector<ValueType> inputs = first_inputs(node);
    for (size_t i = 0; i < state_count(node.inputs.size()); ++i) inputs[i] = inputs[i].bare();
    return inputs;
  }

  void infer(Inference& node) const override {
    const size_t states = state_count(node.inputs.size());
    if (node.outputs.size() < states) {
      fail("it has {}, but {}", count_of(static_cast<int64_t>(states), "state"),
           count_of(std::ssize(node.outputs), "output"));
    }
    require_output_count(node, *node.bodies[0]);
    input_axes_.require_count(scan_inputs_);
    input_reversed_.require_flags(scan_inputs_);
    output_axes_.require_count(node.outputs.size() - states);
    output_reversed_.require_flags(node.outputs.size() - states);
    if (batched() && node.has(0)) TypeSet<int64_t>::require(node.in(0).dtype);
    const Iterations types(*node.bodies[0], first_inputs(node), 0, 0, states);
    const auto [batch, length] = extent_of(node.inputs);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      ValueType& output = node.outputs[i] = i < states ? types.carried[i] : types.first[i];
      require_tensor(types.every[i], "an output of its body");
      if (!output.dims) continue;
      Dims& dims = *output.dims;
      if (i >= states)
        dims.insert(dims.begin() + resolve_axis(output_axes_[i - states], dims.size() + 1), length);
      if (batched()) dims.insert(dims.begin(), batch);
    }
  }

  void run(const Call& call) const override {
    const auto [batch, length] = extent_of(call);
    const size_t states = state_count(call.inputs.size());
    std::vector<Stack> stacks;
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      Shape sizes(batch_axes_, batch);
      if (i >= states) sizes.push_back(length);
      stacks.emplace_back(std::move(sizes), i < states ? 0 : output_axes_[i - states]);
    }
    if (batch == 0 || length == 0) {
      for (size_t i = 0; i < states; ++i) call.out(i) = call.in(batch_axes_ + i).kept();
      for (size_t i = states; i < stacks.size(); ++i) stacks[i].finish(call.out(i));
      return;
    }
    std::vector<Slices> sources;
    for (size_t i = 0; i + batch_axes_ < call.inputs.size(); ++i) {
      const Tensor& whole = call.in(batch_axes_ + i);
      const size_t axis = i < states ? 0 : resolve_axis(input_axes_[i - states], whole.rank());
      sources.emplace_back(whole, axis, axis + batch_axes_ + (i < states ? 0 : 1));
    }
    for (int64_t row = 0; row < batch; ++row) {
      const int64_t steps = batched() && call.has(0) ? call.in(0).data<int64_t>()[row] : length;
      if (steps < 0 || steps > length) fail("a sequence length is {}, but must be 0 to {}", steps, length);
      scan_row(call, {row, row * length, steps}, sources, stacks);
    }
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].finish(call.out(i));
  }

 private:
  struct Row {
    int64_t index;
    int64_t first_part;
    int64_t steps;

    int64_t part(int64_t step, int64_t reversed) const {
      return first_part + (reversed != 0 ? steps - 1 - step : step);
    }
  };

  bool batched() const { return batch_axes_ == 1; }

  size_t state_count(size_t inputs) const {
    const auto available = static_cast<int64_t>(inputs - batch_axes_);
    if (scan_inputs_ < 1 || scan_inputs_ > available) {
      fail("its num_scan_inputs is {}, but must be 1 to {}", scan_inputs_, available);
    }
    return available - scan_inputs_;
  }

  // It leaves faults in the shapes to extent_of, as a node in a branch may never meet them.
  std::vector<ValueType> first_inputs(const Inference& node) const {
    const size_t states = state_count(node.inputs.size());
    std::vector<ValueType> inputs;
    for (size_t i = 0; i + batch_axes_ < node.inputs.size(); ++i) {
      if (!node.has(batch_axes_ + i)) fail("its input {} is required", batch_axes_ + i);
      std::optional<Dims> dims = node.in(batch_axes_ + i).dims;
      const auto drop = [&](int64_t axis) {
        if (dims && axis >= -std::ssize(*dims) && axis < std::ssize(*dims)) {
          dims->erase(dims->begin() + resolve_axis(axis, dims->size()));
        } else {
          dims.reset();
        }
      };
      if (batched()) drop(0);
      if (i >= states) drop(input_axes_[i - states]);
      inputs.push_back({.dtype = node.in(batch_axes_ + i).dtype, .dims = std::move(dims)});
    }
    return inputs;
  }

  // The size of the batch and the length of the scanned axis, on which the inputs must agree.
  std::pair<Dim, Dim> extent_of(std::span<const ValueType* const> inputs) const {
    const size_t first_scanned = batch_axes_ + state_count(inputs.size());
    Dim batch = batched() ? Dim() : Dim(1);
    Dim length;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr || !inputs[i]->dims) continue;
      const Dims& dims = *inputs[i]->dims;
      if (batched() && i == 0 && dims.size() != 1)
        fail("its sequence_lens has the shape {}", to_string(dims));
      if (batched()) batch = unify(batch, dims[resolve_axis(0, dims.size())]);
      if (i < first_scanned) continue;
      length = unify(length, dims[resolve_axis(batched() ? 1 : input_axes_[i - first_scanned], dims.size())]);
    }
    return {batch, length};
  }

  std::pair<int64_t, int64_t> extent_of(const Call& call) const {
    std::vector<ValueType> types(call.inputs.size());
    std::vector<const ValueType*> inputs(call.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (call.has(i)) inputs[i] = &(types[i] = ValueType::like(call.in(i)));
    }
    const auto [batch, length] = extent_of(inputs);
    return {batch.size, length.size};
  }

  void scan_row(const Call& call, const Row& row, std::span<Slices> sources, std::span<Stack> stacks) const {
    const size_t states = state_count(call.inputs.size());
    std::vector<Value> inputs(states + scan_inputs_);
    std::vector<Carried> carried(states);
    for (size_t i = 0; i < states; ++i) inputs[i].tensor.borrow(sources[i].at(row.index));
    for (int64_t step = 0; step < row.steps; ++step) {
      for (size_t i = states; i < inputs.size(); ++i) {
        inputs[i].tensor.borrow(sources[i].at(row.part(step, input_reversed_[i - states])));
      }
      const std::span<const Value> outputs = call.bodies[0]->run(inputs);
      for (size_t i = states; i < outputs.size(); ++i) {
        stacks[i].put(row.part(step, output_reversed_[i - states]), outputs[i].tensor);
      }
      for (size_t i = 0; i < states; ++i) carried[i].hand_over(outputs[i], inputs[i]);
    }
    for (size_t i = 0; i < states; ++i) stacks[i].put(row.index, inputs[i].tensor);
  }

  size_t batch_axes_;
  int64_t scan_inputs_;
  PerScan input_axes_;
  PerScan output_axes_;
  PerScan input_reversed_;
  PerScan output_reversed_;
};

}  // namespace

std::vector<OpDef> scan_ops() {
  constexpr size_t kAny = OpDef::kAny;
  // min_inputs would require opset 8's first input, which is optional.
  return {{.name = "Scan",
           .make = make_op<Scan>,
           .since = 8,
           .min_inputs = 0,
           .max_inputs = kAny,
           .outputs = kAny,
           .bodies = {"body"}}};
}

}  // namespace kilter::engine
