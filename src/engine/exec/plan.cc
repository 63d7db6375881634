#include "engine/exec/plan.h"

#include "base/text.h"
#include "engine/exec/arena.h"

namespace kilter::engine {
namespace {

void require_inputs(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail("the model takes {}, but got {}", count_of(std::ssize(graph.inputs), "input"), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueType& type = graph.types[graph.inputs[i]];
    const auto allows = [](const Dim& dim, int64_t size) { return !dim.known() || dim.size == size; };
    if (type.kind == ValueKind::kTensor && type.dtype != DType::kUndefined &&
        type.dtype == inputs[i].dtype() &&
        (!type.dims || std::ranges::equal(*type.dims, inputs[i].shape(), allows))) {
      continue;
    }
    fail("the input {} must be {}, but is {}{}", quote(graph.names[graph.inputs[i]]),
         type_of({"", type.kind, type.dtype, type.dims}), name_of(inputs[i].dtype()),
         to_string(inputs[i].shape()));
  }
}

// For each value, how many node inputs and graph outputs read it.
std::vector<size_t> count_readers(const Graph& graph) {
  std::vector<size_t> readers(graph.types.size());
  for (const ValueId id : graph.outputs) ++readers[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++readers[id];
    }
  }
  return readers;
}

}  // namespace

Plan::Plan(const Executable& executable, std::span<const Tensor> inputs, ThreadPool& pool)
    : graph_(&executable.graph), slots_(graph_->types.size()) {
  require_inputs(*graph_, inputs);
  std::vector<ValueType> types = graph_->types;
  for (size_t id = 0; id < types.size(); ++id) slots_[id] = types[id].contents.value_or(Tensor());
  for (size_t i = 0; i < inputs.size(); ++i) {
    types[graph_->inputs[i]] = ValueType::like(inputs[i]);
    slots_[graph_->inputs[i]] = Tensor::view(inputs[i].dtype(), inputs[i].shape(), nullptr);
  }

  ArenaLayout layout;
  std::vector<size_t> readers = count_readers(*graph_);
  std::vector<std::optional<size_t>> offsets(types.size());
  const auto release_if_unread = [&](ValueId id) {
    if (readers[id] == 0 && offsets[id])
      layout.release(*std::exchange(offsets[id], {}), slots_[id].byte_size());
  };
  for (size_t i = 0; i < graph_->nodes.size(); ++i) {
    const Node& node = graph_->nodes[i];
    infer_node(node, types);
    place_outputs(node, types);
    Step step{&node, executable.kernels[i].get(), {.pool = &pool}, 0};
    for (const ValueId id : node.inputs) step.call.inputs.push_back(id == kNoValue ? nullptr : &slots_[id]);
    for (const ValueId id : node.outputs) {
      step.call.outputs.push_back(&slots_[id]);
      if (slots_[id].dtype() == DType::kString) continue;
      in_arena_.emplace_back(id, offsets[id].emplace(layout.reserve(slots_[id].byte_size())));
    }
    const size_t scratch = step.kernel->bind(step.call);
    step.scratch_offset = layout.reserve(scratch);
    layout.release(step.scratch_offset, scratch);
    for (const ValueId id : node.inputs) {
      if (id == kNoValue) continue;
      --readers[id];
      release_if_unread(id);
    }
    std::ranges::for_each(node.outputs, release_if_unread);
    if (std::ranges::any_of(step.call.outputs, [](const Tensor* out) { return out->size() > 0; })) {
      steps_.push_back(std::move(step));
    }
  }
  arena_bytes_ = std::max(layout.size(), kCacheLine);
  for (const ValueId id : graph_->outputs) outputs_.push_back({types[id].kind, slots_[id], types[id].keys});
}

void Plan::place_outputs(const Node& node, const std::vector<ValueType>& types) {
  for (const ValueId id : node.outputs) {
    const std::optional<Shape> shape = types[id].shape();
    if (!shape)
      fail("{}: its output's shape depends on computed values; add @ort to run it", node.describe());
    // Strings own memory, so they cannot live in the arena.
    const DType dtype = types[id].dtype;
    slots_[id] = dtype == DType::kString ? Tensor(dtype, *shape) : Tensor::view(dtype, *shape, nullptr);
  }
}

bool Plan::fits(std::span<const Tensor> inputs) const {
  return std::ranges::equal(inputs, graph_->inputs, [&](const Tensor& input, ValueId id) {
    return input.dtype() == slots_[id].dtype() && input.shape() == slots_[id].shape();
  });
}

void Plan::attach(std::byte* arena) {
  arena_ = arena;
  for (const auto& [id, offset] : in_arena_) slots_[id].rebind(arena + offset);
  for (Step& step : steps_) step.call.scratch = arena + step.scratch_offset;
}

std::span<const Value> Plan::run(std::span<const Tensor> inputs, std::byte* arena) {
  if (arena != arena_) attach(arena);
  for (size_t i = 0; i < inputs.size(); ++i) slots_[graph_->inputs[i]].rebind(inputs[i].data());
  for (const Step& step : steps_) {
    with_context([&] { return step.node->describe(); }, [&] { step.kernel->run(step.call); });
  }
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].tensor.rebind(slots_[graph_->outputs[i]].data());
  return outputs_;
}

}  // namespace kilter::engine
