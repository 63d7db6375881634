#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/import/node_order.h"
#include "engine/ir/fallback.h"
#include "kilter/program.h"

namespace kilter::engine {

// Nodes that the engine lacks, gathered until a node that it has reads one of their outputs.
class Region {
 public:
  struct Input {
    std::string_view name;
    const ValueType* type;  // null if it stands for an absent input of a function
  };

  void add(const OrderedNode& node, LackingNode description);

  const FallbackRegion& nodes() const { return descriptions_; }
  bool feeds(const OrderedNode& node) const;

  // The names that it reads and does not define.
  const std::vector<std::string_view>& inputs() const { return inputs_; }

  // The names that others read, given how often each is read in all.
  std::vector<std::string_view> outputs(
      const std::unordered_map<std::string_view, size_t>& read_counts) const;

  // Constants are stored in it, as some operators take no other weights. The rest are its inputs.
  onnx::ModelProto as_model(const std::vector<Input>& inputs, const std::vector<std::string_view>& outputs,
                            const Opsets& opsets, const onnx::ModelProto& whole, TensorReader& tensors) const;

 private:
  std::vector<const onnx::NodeProto*> protos_;
  FallbackRegion descriptions_;
  std::vector<std::string_view> inputs_;
  std::unordered_map<std::string_view, size_t> defined_;  // with how often its own nodes read each
};

// If the fallback refuses the model, it is tried again with the oldest opsets that mean the same.
std::shared_ptr<const Op> compile_region(onnx::ModelProto model, const Fallback& fallback);

// Whether a region's model stores the value.
bool is_stored(const ValueType& type);

}  // namespace kilter::engine
