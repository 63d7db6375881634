#include "kilter/input_analysis.h"

#include <array>
#include <cmath>

#include "base/elements.h"
#include "engine/api/input_trace.h"
#include "engine/import/import.h"

namespace kilter {
namespace {

using engine::Graph;
using engine::kNoValue;
using engine::Node;
using engine::TypedGraph;
using engine::Types;
using engine::ValueId;
using engine::ValueType;

// Positions and masks are no larger, and computing them costs little.
constexpr size_t kMostBytesToCompute = size_t{1} << 20;

bool has_image_operator(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.type.find("Conv") != std::string::npos || node.type.find("Pool") != std::string::npos ||
           node.type == "Resize" || std::ranges::any_of(node.bodies, has_image_operator);
  });
}

void require_indices_in_range(const Node& node, const Types& types) {
  if (node.type != "Gather" || !node.op) return;
  const std::optional<Dims>& dims = types[node.inputs[0]].dims;
  const std::optional<Tensor>& indices = types[node.inputs[1]].contents;
  const auto axis = node.attributes.get<int64_t>("axis", 0);
  if (!dims || !indices || axis < -std::ssize(*dims) || axis >= std::ssize(*dims)) return;
  const Dim& rows = (*dims)[axis < 0 ? axis + dims->size() : axis];
  if (!rows.known()) return;
  for (const int64_t index : to_vector<int64_t>(*indices)) {
    if (index < -rows.size || index >= rows.size)
      fail("the index {} is outside its {} rows", index, rows.size);
  }
}

// Applies the node's rule, and computes its result if that is integers that follow from known ones.
void settle(const Node& node, Types& types) {
  if (engine::is_settled(node, types)) return;
  engine::infer_node(node, types);
  require_indices_in_range(node, types);
  const auto is_small = [&](ValueId id) {
    if (id == kNoValue) return true;
    const ValueType& type = types[id];
    const std::optional<Shape> shape = type.shape();
    return (type.dtype == DType::kInt64 || type.dtype == DType::kInt32 || type.dtype == DType::kBool) &&
           shape && byte_count(type.dtype, *shape) <= kMostBytesToCompute;
  };
  if (node.bodies.empty() && node.type != "MatMul" && !engine::is_settled(node, types) &&
      std::ranges::all_of(node.outputs, is_small) && std::ranges::all_of(node.inputs, is_small)) {
    engine::fold_node(node, types, kMostBytesToCompute);
  }
}

Types types_for(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.size() != graph.inputs.size())
    fail("expected {} inputs, found {}", graph.inputs.size(), inputs.size());
  Types types = graph.types;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ValueType& type = types[graph.inputs[i]];
    if (!type.is_tensor() || inputs[i].dtype() == DType::kUndefined) continue;
    type.dims = ValueType::like(inputs[i]).dims;
    if (inputs[i].data() != nullptr) type.contents = cast_to(inputs[i], type.dtype);
  }
  return types;
}

// A node that refuses these shapes keeps the types that hold for any.
TypedGraph typed(const Graph& graph, Types types) {
  TypedGraph result{&graph, std::move(types), graph.producers()};
  for (const Node& node : graph.nodes) {
    try {
      settle(node, result.types);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): refusal() tells of it
    }
    for (size_t index = 0; index < node.bodies.size(); ++index) {
      const Graph& body = node.bodies[index];
      Types inner = body.types;
      const auto captures = node.captures(index);
      for (size_t at = 0; at < captures.size(); ++at)
        inner[body.inputs[body.inputs.size() - captures.size() + at]] = result.types[captures[at]];
      result.bodies[&node].push_back(typed(body, std::move(inner)));
    }
  }
  return result;
}

bool only_rearranges(const Node& node) {
  constexpr std::array kTypes = {"Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten"};
  return node.op && std::ranges::count(kTypes, node.type) > 0;
}

// Of QuantizeLinear or DequantizeLinear, if it has one scale.
std::optional<LinearSteps> steps_of(const Graph& graph, const Node& node) {
  const auto number = [&](size_t input) -> std::optional<double> {
    if (input >= node.inputs.size() || node.inputs[input] == kNoValue) return 0;
    const std::optional<Tensor>& contents = graph.types[node.inputs[input]].contents;
    return contents && contents->size() == 1 ? std::optional(to_vector<double>(*contents)[0]) : std::nullopt;
  };
  const std::optional<double> scale = number(1);
  const std::optional<double> zero_point = number(2);
  if (!node.op || !scale || !zero_point || !std::isnormal(*scale) || *scale < 0 || *scale > 1e30 ||
      !(std::abs(*zero_point) < 1e10)) {
    return std::nullopt;
  }
  return LinearSteps{static_cast<float>(*scale), static_cast<int64_t>(*zero_point)};
}

}  // namespace

void InputUse::require(Role new_role, double least, double most, std::string why) {
  if (!(std::max(low, least) <= std::min(high, most))) return;
  if (new_role > role || (new_role == role && (least > low || most < high))) reason = std::move(why);
  role = std::max(role, new_role);
  low = std::max(low, least);
  high = std::min(high, most);
}

struct InputAnalysis::Impl {
  engine::Model model;
};

InputAnalysis::InputAnalysis(const std::filesystem::path& path) {
  const InputFile file(path);
  impl_ = with_context([&] { return path.string(); },
                       [&] { return std::make_shared<const Impl>(engine::import_file(file)); });
}

const Signature& InputAnalysis::signature() const { return impl_->model.signature; }

std::optional<Dims> InputAnalysis::item_dims(const std::string& input) const {
  const auto found = impl_->model.item_dims.find(input);
  return found == impl_->model.item_dims.end() ? std::nullopt : std::optional(found->second);
}

bool InputAnalysis::convolves() const { return has_image_operator(impl_->model.graph); }

std::vector<InputUse> InputAnalysis::uses(std::span<const Tensor> inputs) const {
  const Graph& graph = impl_->model.graph;
  const TypedGraph whole = typed(graph, types_for(graph, inputs));
  std::vector<InputUse> uses;
  uses.reserve(inputs.size());
  for (const ValueId input : graph.inputs) uses.push_back(engine::trace_input(whole, input));
  return uses;
}

std::optional<InputAnalysis::Refusal> InputAnalysis::refusal(std::span<const Tensor> inputs) const {
  const Graph& graph = impl_->model.graph;
  Types types = types_for(graph, inputs);
  for (const Node& node : graph.nodes) {
    try {
      settle(node, types);
    } catch (const engine::Unsupported&) {
      continue;  // another runtime may take it
    } catch (const Error& error) {
      return Refusal{node.describe(), error.what()};
    }
  }
  return std::nullopt;
}

std::optional<LinearSteps> InputAnalysis::input_steps(size_t index) const {
  const Graph& graph = impl_->model.graph;
  std::vector<bool> holds_it(graph.types.size());
  holds_it[graph.inputs.at(index)] = true;
  std::optional<LinearSteps> steps;
  for (const Node& node : graph.nodes) {
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      if (node.inputs[position] == kNoValue || !holds_it[node.inputs[position]] || node.type == "Shape")
        continue;
      if (position == 0 && only_rearranges(node)) {
        if (node.outputs[0] != kNoValue) holds_it[node.outputs[0]] = true;
        continue;
      }
      if (position != 0 || node.type != "DequantizeLinear") return std::nullopt;
      const std::optional<LinearSteps> found = steps_of(graph, node);
      if (!found || (steps && steps != found)) return std::nullopt;
      steps = found;
    }
  }
  return steps;
}

std::optional<LinearSteps> InputAnalysis::output_steps(size_t index) const {
  const Graph& graph = impl_->model.graph;
  const std::vector<const Node*> producers = graph.producers();
  const Node* node = producers[graph.outputs.at(index)];
  while (node != nullptr && only_rearranges(*node)) node = producers[node->inputs[0]];
  return node != nullptr && node->type == "QuantizeLinear" ? steps_of(graph, *node) : std::nullopt;
}

}  // namespace kilter
