#pragma once

#include <string_view>
#include <vector>

#include "engine/import/protos.h"

namespace kilter::engine {

struct OrderedNode {
  const onnx::NodeProto* proto;
  std::vector<std::string_view> reads;  // its inputs, and the names that its graphs capture
};

// Each node after those that it reads, in the file's order where it can be. It throws for a cycle.
std::vector<OrderedNode> order_nodes(const Repeated<onnx::NodeProto>& nodes);

// Its own name, or else that of its first output.
std::string name_of(const onnx::NodeProto& node);

}  // namespace kilter::engine
