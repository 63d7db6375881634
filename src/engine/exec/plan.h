#pragma once

#include <span>
#include <vector>

#include "engine/exec/device.h"

namespace kilter::engine {

// An Executable bound to one set of input shapes: a flat list of steps over an arena.
class Plan {
 public:
  Plan(const Executable& executable, std::span<const Tensor> inputs, ThreadPool& pool);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  bool fits(std::span<const Tensor> inputs) const;
  size_t arena_bytes() const { return arena_bytes_; }

  std::span<const Value> run(std::span<const Tensor> inputs, std::byte* arena);

 private:
  struct Step {
    const Node* node;
    const Kernel* kernel;
    Call call;
    size_t scratch_offset;
  };

  void place_outputs(const Node& node, const std::vector<ValueType>& types);
  void attach(std::byte* arena);

  const Graph* graph_;
  std::vector<Tensor> slots_;                         // by ValueId
  std::vector<std::pair<ValueId, size_t>> in_arena_;  // with their offsets
  std::vector<Step> steps_;
  std::vector<Value> outputs_;
  size_t arena_bytes_ = 0;
  std::byte* arena_ = nullptr;
};

}  // namespace kilter::engine
