#pragma once

#include "engine/ir/graph.h"

// A tree may split on the last bit of its input. So a node that leads to one is marked, and must then
// round as its reference does: no pass fuses it, and no device gives it a kernel that adds in another order.
namespace kilter::engine {

inline constexpr std::string_view kExactAttribute = "kilter.exact";

inline bool is_exact(const Node& node) { return node.attributes.has(kExactAttribute); }
inline void mark_exact(Node& node) { node.attributes.set(std::string(kExactAttribute), int64_t{1}); }

}  // namespace kilter::engine
