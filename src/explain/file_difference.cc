#include "explain/file_difference.h"

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/text.h"
#include "explain/distance.h"

namespace kilter::explain {
namespace {

using Finding = std::optional<FileDifference>;

std::string both(std::string_view reference, std::string_view candidate) {
  return fmt::format("{} in the reference and {} in the candidate", reference, candidate);
}

// Exporters fold weights in another order, and converters round them to a narrower type.
double rounding_of(const Tensor& reference, const Tensor& candidate) {
  if (!is_floating(reference.dtype()) || !is_floating(candidate.dtype())) return 0;
  const double epsilon = std::max(epsilon_of(reference.dtype()), epsilon_of(candidate.dtype()));
  if (epsilon <= epsilon_of(DType::kFloat32)) return 8 * epsilon;
  return reference.dtype() == candidate.dtype() ? 0 : epsilon;
}

bool same_weights(const Tensor& reference, const Tensor& candidate) {
  const double rounding = rounding_of(reference, candidate);
  if (agrees(reference, candidate, rounding, 0)) return true;
  // A narrow type flushes the smallest values, and a folded bias is the difference of larger ones.
  if (reference.dtype() != candidate.dtype()) return agrees(reference, candidate, rounding, rounding * 1e-3);
  return agrees(reference, candidate, rounding, rounding * std::min(root_mean_square(reference), 1.0));
}

int64_t count_changed(const Tensor& reference, const Tensor& candidate) {
  const int64_t changed = count_over(reference, candidate, rounding_of(reference, candidate));
  return changed > 0 ? changed : distance(reference, candidate).count;
}

std::string describe_weights(const std::string& name, const Tensor& reference, const Tensor& candidate) {
  const std::string subject =
      fmt::format("its {} {}", reference.size() > 4 ? "weight" : "constant", quote(name));
  if (reference.shape() != candidate.shape() ||
      (reference.dtype() == DType::kString) != (candidate.dtype() == DType::kString)) {
    const auto type = [](const Tensor& tensor) {
      return fmt::format("{}{}", name_of(tensor.dtype()), to_string(tensor.shape()));
    };
    return fmt::format("{} is {}", subject, both(type(reference), type(candidate)));
  }
  const Distance apart = distance(reference, candidate);
  const std::string values =
      both(printable(element_text(reference, apart.worst)), printable(element_text(candidate, apart.worst)));
  if (reference.size() == 1) return fmt::format("{} is {}", subject, values);
  const std::string place = place_of(reference.shape(), apart.worst);
  const int64_t changed = count_changed(reference, candidate);
  if (changed == 1) return fmt::format("{} differs at {} only, which is {}", subject, place, values);
  return fmt::format("{} differs in {} of {} values, most at {}, which is {}", subject, grouped(changed),
                     grouped(reference.size()), place, values);
}

// Exporters share equal weights through Identity nodes.
const std::string& origin_of(const Graph& graph, const std::string& name) {
  const std::string* at = &name;
  for (const Node* node = graph.producer(*at); node != nullptr; node = graph.producer(*at)) {
    if (node->op != "Identity" || node->inputs.size() != 1) break;
    at = node->inputs.data();
  }
  return *at;
}

bool casts_to_float(const Node& node) {
  const auto to = node.attributes.find("to");
  if (node.op != "Cast" || to == node.attributes.end()) return false;
  const auto dtype = static_cast<DType>(parse_integer(to->second.bytes).value_or(0));
  return is_widened(dtype) || dtype == DType::kFloat64;
}

class Comparer {
 public:
  Comparer(const Graph& reference, const Graph& candidate, const SameSource& same_source)
      : reference_(reference), candidate_(candidate), same_source_(same_source) {}

  Finding compare_nodes(const Node& left, const Node& right) {
    if (left.op != right.op) {
      return {{Cause::kOperator,
               fmt::format("the operator is {}", both(printable(left.op), printable(right.op)))}};
    }
    Finding found =
        casts_to_float(left) && casts_to_float(right) ? Finding() : compare_attributes(left, right);
    if (!found) found = compare_inputs(left, right);
    if (left.version == right.version ||
        (found && found->cause != Cause::kGraph && left.inputs.size() == right.inputs.size())) {
      return found;
    }
    return {{Cause::kGraph, fmt::format("the operator's version is {}",
                                        both(fmt::to_string(left.version), fmt::to_string(right.version)))}};
  }

 private:
  static Finding compare_attributes(const Node& left, const Node& right) {
    std::set<std::string> names;
    for (const Node* node : {&left, &right}) {
      for (const auto& entry : node->attributes) names.insert(entry.first);
    }
    std::vector<std::string> parts;
    Finding unprintable;
    for (const std::string& name : names) {
      const auto value_in = [&](const Node& node) {
        const auto found = node.attributes.find(name);
        return found == node.attributes.end() ? Attribute{"left out", ""} : found->second;
      };
      const Attribute expected = value_in(left);
      const Attribute found = value_in(right);
      // Another version of the operator has other attributes.
      const bool is_shared = left.attributes.contains(name) && right.attributes.contains(name);
      if (expected.bytes == found.bytes || (left.version != right.version && !is_shared)) continue;
      if (expected.text.empty() || found.text.empty()) {
        unprintable = {Cause::kGraph, fmt::format("its {} differs between the files", quote(name))};
      } else {
        parts.push_back(fmt::format("{} is {}", printable(name), both(expected.text, found.text)));
      }
    }
    if (parts.empty()) return unprintable;
    std::string text = "its attribute " + parts[0];
    if (parts.size() > 1) text += ", and " + parts[1];
    if (parts.size() > 2) text += fmt::format(", with {} more", parts.size() - 2);
    return {{Cause::kAttribute, text}};
  }

  Finding compare_inputs(const Node& left, const Node& right) {
    if (left.inputs.size() != right.inputs.size()) {
      return {{Cause::kWiring, "it has " + both(count_of(std::ssize(left.inputs), "input"),
                                                fmt::to_string(right.inputs.size()))}};
    }
    for (size_t i = 0; i < left.inputs.size(); ++i) {
      Finding found = compare_sources(left.inputs[i], right.inputs[i], i);
      if (!found) continue;
      for (size_t j = i + 1; j < left.inputs.size(); ++j) {
        if (compare_sources(left.inputs[i], right.inputs[j], j)) continue;
        Finding crossed = compare_sources(left.inputs[j], right.inputs[i], i);
        if (commutes(left)) return crossed;
        if (crossed) continue;
        return {{Cause::kWiring, fmt::format("its inputs {} and {} are swapped", quote(right.inputs[i]),
                                             quote(right.inputs[j]))}};
      }
      if (commutes(left) && i == 0 && !compare_sources(left.inputs[1], right.inputs[0], 0)) {
        return compare_sources(left.inputs[0], right.inputs[1], 1);
      }
      return found;
    }
    return std::nullopt;
  }

  Finding compare_sources(const std::string& expected, const std::string& found, size_t index) {
    const std::string& left = origin_of(reference_, expected);
    const std::string& right = origin_of(candidate_, found);
    const bool is_constant = reference_.constants.contains(left);
    if (is_constant && candidate_.constants.contains(right)) return compare_constants(left, right);
    if (left.empty() && right.empty()) return std::nullopt;
    const bool same_kind = !is_constant && !candidate_.constants.contains(right);
    if (same_kind && (same_source_(expected, found) || same_source_(left, right))) return std::nullopt;
    const auto text = [](const std::string& name) { return name.empty() ? "left out" : quote(name); };
    return {{same_kind || left.empty() || right.empty() ? Cause::kWiring : Cause::kGraph,
             fmt::format("its input {} is {}", index, both(text(left), text(right)))}};
  }

  Finding compare_constants(const std::string& left, const std::string& right) {
    const auto expected = reference_.stored.find(left);
    const auto found = candidate_.stored.find(right);
    if (expected != reference_.stored.end() && found != candidate_.stored.end()) {
      if (same_weights(expected->second, found->second)) return std::nullopt;
      return {{Cause::kWeight, describe_weights(right, expected->second, found->second)}};
    }
    const Node* left_node = reference_.producer(left);
    const Node* right_node = candidate_.producer(right);
    if (left_node == nullptr || right_node == nullptr || --steps_left_ < 0) {
      return {
          {Cause::kGraph, fmt::format("the files compute its constant input {} differently", quote(right))}};
    }
    Finding inner = compare_nodes(*left_node, *right_node);
    if (inner && inner->node == nullptr) inner->node = right_node;
    return inner;
  }

  const Graph& reference_;
  const Graph& candidate_;
  const SameSource& same_source_;
  int steps_left_ = 64;  // through nodes that compute constants
};

bool only_changes_precision(const Node& node) {
  return casts_to_float(node) || node.op == "QuantizeLinear" || node.op == "DequantizeLinear";
}

// Without those that only copy, or change the precision.
std::vector<const Node*> telling_nodes(const Region& region) {
  const std::vector<const Node*> all = working_nodes(region.graph, region.cut);
  std::vector<const Node*> nodes;
  std::ranges::copy_if(all, std::back_inserter(nodes), [](const Node* node) {
    return node->op != "Identity" && !only_changes_precision(*node);
  });
  return nodes.empty() && all.size() == 1 ? all : nodes;
}

// A weight that is missing from the other region, which has one of its shape that is missing from this.
Finding find_changed_weight(const Region& reference, const Region& candidate) {
  const auto lacking = [](const Region& own, const Region& other) {
    Names names;
    for (const std::string& name : own.cut.stored) {
      const auto tensor = own.graph.stored.find(name);
      if (tensor == own.graph.stored.end() || !is_floating(tensor->second.dtype())) continue;
      const auto matches = [&](const std::string& twin) {
        return other.graph.stored.contains(twin) && same_weights(tensor->second, other.graph.stored.at(twin));
      };
      if (std::ranges::none_of(other.cut.stored, matches)) names.push_back(name);
    }
    return names;
  };
  const Names expected = lacking(reference, candidate);
  const Names found = lacking(candidate, reference);
  for (const size_t index : candidate.cut.nodes) {
    const Node& node = candidate.graph.nodes[index];
    for (const std::string& name : node.inputs) {
      if (std::ranges::count(found, name) == 0) continue;
      const Tensor& right = candidate.graph.stored.at(name);
      for (const std::string& twin : expected) {
        const Tensor& left = reference.graph.stored.at(twin);
        if (left.shape() != right.shape()) continue;
        // Exporters fold scales and transposes into weights, so a weight that is all new proves nothing.
        if (twin == name || count_changed(left, right) <= left.size() / 2) {
          return {{Cause::kWeight, describe_weights(name, left, right), &node}};
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Finding compare_regions(const Region& reference, const Region& candidate, const SameSource& same_source) {
  const std::vector<const Node*> left = telling_nodes(reference);
  const std::vector<const Node*> right = telling_nodes(candidate);
  if (left.empty() && right.empty()) return std::nullopt;
  const auto is_inside = [](const Region& region, const std::string& name) {
    return std::ranges::count(region.cut.inputs, name) == 0;
  };
  // Tensors inside a region have no counterparts, so the wiring is compared at its edge only.
  const SameSource same_or_inside = [&](const std::string& expected, const std::string& found) {
    return is_inside(reference, expected) || is_inside(candidate, found) || same_source(expected, found);
  };
  const bool same_operators = std::ranges::equal(left, right, {}, &Node::op, &Node::op);
  if (same_operators || (left.size() == 1 && right.size() == 1)) {
    for (size_t i = 0; i < left.size(); ++i) {
      Finding found =
          Comparer(reference.graph, candidate.graph, same_or_inside).compare_nodes(*left[i], *right[i]);
      if (!found) continue;
      if (found->node == nullptr) found->node = right[i];
      return found;
    }
    return std::nullopt;
  }
  if (Finding found = find_changed_weight(reference, candidate)) return found;
  return {{Cause::kGraph, fmt::format("the reference computes its output with {}, and the candidate with {}",
                                      operators_of(left), operators_of(right))}};
}

bool do_the_same(const Graph& reference, const Node& left, const Graph& candidate, const Node& right) {
  const SameSource any = [](const std::string&, const std::string&) { return true; };
  Node at_one_version = right;
  at_one_version.version = left.version;
  return !Comparer(reference, candidate, any).compare_nodes(left, at_one_version);
}

bool commutes(const Node& node) {
  constexpr std::array<std::string_view, 9> kOperators{"Add", "Mul", "Max", "Min",  "Sum",
                                                       "And", "Or",  "Xor", "Equal"};
  return node.inputs.size() == 2 && std::ranges::count(kOperators, node.op) > 0;
}

std::string operators_of(const std::vector<const Node*>& nodes) {
  constexpr size_t kMost = 5;
  if (nodes.empty()) return "no node";
  std::string text;
  for (size_t i = 0; i < std::min(nodes.size(), kMost); ++i)
    text += (i == 0 ? "" : ", ") + printable(nodes[i]->op);
  return nodes.size() > kMost ? fmt::format("{} and {} more", text, nodes.size() - kMost) : text;
}

}  // namespace kilter::explain
