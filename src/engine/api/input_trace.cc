#include "engine/api/input_trace.h"

#include <cmath>
#include <unordered_map>

#include "base/elements.h"
#include "base/numbers.h"

namespace kilter::engine {
namespace {

using Kind = Trace::Kind;
using Traces = std::unordered_map<ValueId, Trace>;

// Added to a score, it leaves nothing after a softmax.
constexpr double kPenalty = -1000;

// Larger constants are weights, not offsets.
constexpr int64_t kMostConstantElements = 1 << 16;

Trace binary(double at_zero, double at_one) {
  return {Kind::kBinary, at_one - at_zero, at_zero, at_zero, false};
}

Trace penalty(int hiding) { return {.kind = Kind::kPenalty, .has_input_shape = false, .hiding = hiding}; }

bool has_values(const Trace& trace) { return trace.kind == Kind::kLinear || trace.kind == Kind::kBinary; }

// Whether the output holds elements of this input, and others at most.
bool moves_elements(const Visit& visit) {
  if (visit.is({"Concat", "SequenceConstruct", "Min", "Max"})) return true;
  if (visit.is({"Where"})) return visit.position > 0;
  if (visit.is({"SequenceInsert"})) return visit.position < 2;
  return visit.position == 0 && visit.is({"Reshape",
                                          "Squeeze",
                                          "Unsqueeze",
                                          "Flatten",
                                          "Transpose",
                                          "Slice",
                                          "Split",
                                          "Expand",
                                          "Tile",
                                          "Pad",
                                          "Gather",
                                          "GatherElements",
                                          "GatherND",
                                          "Compress",
                                          "ReduceMax",
                                          "ReduceMin",
                                          "Clip",
                                          "Mod",
                                          "Trilu",
                                          "ReverseSequence",
                                          "SequenceAt",
                                          "SplitToSequence",
                                          "ConcatFromSequence",
                                          "ai.onnx.ml.ArrayFeatureExtractor"});
}

std::optional<Trace> after_arithmetic(const Visit& visit) {
  Trace trace = visit.trace;
  const auto other = visit.extremes(1 - visit.position);
  if (!other) {
    if (visit.is({"Add"}) && trace.is_the_input() && is_floating(visit.type(visit.position)->dtype))
      return Trace{.kind = Kind::kSummand, .has_input_shape = false};
    // One mask times another is a mask.
    if (visit.is({"Mul"}) && trace.at(0) == 0 && trace.at(1) == 1) return binary(0, 1);
    return std::nullopt;
  }
  const auto multiply = [&](double factor) {
    trace.scale *= factor;
    trace.least_offset *= factor;
    trace.most_offset *= factor;
    if (factor < 0) std::swap(trace.least_offset, trace.most_offset);
  };
  auto [least, most] = *other;
  if (visit.is({"Add", "Sub"})) {
    if (visit.is({"Sub"}) && visit.position == 1) multiply(-1);
    if (visit.is({"Sub"}) && visit.position == 0) std::tie(least, most) = std::pair(-most, -least);
    trace.least_offset += least;
    trace.most_offset += most;
    return trace;
  }
  if (least != most || least == 0 || (visit.is({"Div"}) && visit.position == 1)) return std::nullopt;
  multiply(visit.is({"Div"}) ? 1 / least : least);
  return trace;
}

std::optional<Trace> after_comparison(const Visit& visit) {
  const std::optional<double> other = visit.scalar(1 - visit.position);
  if (!other) return std::nullopt;
  const auto holds = [&](double x) {
    const double left = visit.position == 0 ? visit.trace.at(x) : *other;
    const double right = visit.position == 0 ? *other : visit.trace.at(x);
    if (left == right) return visit.node.type.ends_with("Equal");
    return visit.node.type.starts_with(left < right ? "Less" : "Greater");
  };
  return binary(holds(0), holds(1));
}

std::optional<Trace> after_choice(const Visit& visit) {
  const auto chosen = [&](double x) { return visit.scalar(visit.trace.at(x) != 0 ? 1 : 2); };
  const std::optional<double> at_zero = chosen(0);
  const std::optional<double> at_one = chosen(1);
  const bool hides_zeros = at_zero.value_or(0) <= kPenalty;
  if (hides_zeros != (at_one.value_or(0) <= kPenalty)) return penalty(hides_zeros ? 0 : 1);
  return at_zero && at_one ? std::optional(binary(*at_zero, *at_one)) : std::nullopt;
}

std::optional<Trace> after_values(const Visit& visit) {
  Trace trace = visit.trace;
  const bool makes_truth =
      visit.is({"Cast"}) && visit.graph.types[visit.node.outputs[0]].dtype == DType::kBool;
  if (makes_truth || visit.is({"And", "Or"})) return binary(trace.at(0) != 0, trace.at(1) != 0);
  if (visit.is({"Not"})) return binary(trace.at(0) == 0, trace.at(1) == 0);
  if (visit.is({"Cast", "Identity", "Dropout", "OptionalGetElement", "Floor", "Round"}) &&
      visit.position == 0)
    return trace;
  if (visit.is({"Neg"}))
    return Trace{trace.kind, -trace.scale, -trace.most_offset, -trace.least_offset, false};
  if (visit.is({"Where"}) && visit.position == 0) return after_choice(visit);
  if (moves_elements(visit)) {
    trace.has_input_shape = false;
    return trace;
  }
  if (visit.node.inputs.size() != 2) return std::nullopt;
  if (visit.is({"Add", "Sub", "Mul", "Div"})) return after_arithmetic(visit);
  if (visit.is({"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"})) return after_comparison(visit);
  return std::nullopt;
}

// What the node's outputs hold of the input.
std::optional<Trace> after(const Visit& visit) {
  if (visit.is({"Shape", "Size"}) || visit.node.outputs.empty() || visit.node.outputs[0] == kNoValue)
    return std::nullopt;
  const Trace& trace = visit.trace;
  if (has_values(trace)) {
    if (const std::optional<Trace> next = after_values(visit)) {
      if (!has_values(*next)) return next;
      const bool hides_zeros = next->at(0) <= kPenalty && next->at(1) > kPenalty / 10;
      const bool hides_ones = next->at(1) <= kPenalty && next->at(0) > kPenalty / 10;
      if (is_floating(visit.graph.types[visit.node.outputs[0]].dtype) && (hides_zeros || hides_ones))
        return penalty(hides_ones ? 1 : 0);
      if (next->scale != 0 && std::isfinite(next->at(1))) return next;
    }
  } else if (trace.kind != Kind::kLost &&
             (visit.is({"Add", "Mul", "Div", "Cast", "Identity"}) || moves_elements(visit))) {
    return trace;
  }
  if (is_floating(visit.graph.types[visit.node.outputs[0]].dtype)) return std::nullopt;
  return Trace{.kind = Kind::kLost, .has_input_shape = false};
}

void add_trace(ValueId id, const Trace& trace, bool is_alternative, Traces& traces) {
  if (id == kNoValue) return;
  const auto [place, is_new] = traces.try_emplace(id, trace);
  Trace& held = place->second;
  if (is_new || trace.kind > held.kind) return;
  if (trace.kind < held.kind) {
    held = trace;
  } else if (is_alternative) {
    // As in `x < 0 ? x + n : x`, where the branch that shifts is for values that will not be drawn.
    if (std::abs(trace.least_offset) < std::abs(held.least_offset)) held = trace;
  } else if (trace.scale == held.scale) {
    held.least_offset = std::min(held.least_offset, trace.least_offset);
    held.most_offset = std::max(held.most_offset, trace.most_offset);
  }
}

void follow(const TypedGraph& typed, Traces& traces, InputUse& use);

void follow_bodies(const Node& node, const std::vector<TypedGraph>& bodies, Traces& traces, InputUse& use) {
  for (size_t index = 0; index < bodies.size(); ++index) {
    const Graph& body = *bodies[index].graph;
    // From the end, as a loop's first two inputs are not its body's.
    const auto own =
        node.own_inputs().subspan(std::min<size_t>(node.type == "Loop" ? 2 : 0, node.own_inputs().size()));
    std::vector<ValueId> given(own.begin(), own.end());
    given.insert(given.end(), node.captures(index).begin(), node.captures(index).end());
    Traces inner;
    for (size_t back = 1; back <= std::min(given.size(), body.inputs.size()); ++back) {
      const auto found = traces.find(given[given.size() - back]);
      if (found == traces.end()) continue;
      Trace& trace = inner[body.inputs[body.inputs.size() - back]] = found->second;
      trace.has_input_shape = trace.has_input_shape && back <= body.capture_count;
    }
    if (inner.empty()) continue;
    follow(bodies[index], inner, use);
    for (size_t back = 1; back <= std::min(node.outputs.size(), body.outputs.size()); ++back) {
      const auto found = inner.find(body.outputs[body.outputs.size() - back]);
      if (found == inner.end()) continue;
      found->second.has_input_shape = false;
      add_trace(node.outputs[node.outputs.size() - back], found->second, false, traces);
    }
  }
}

void follow(const TypedGraph& typed, Traces& traces, InputUse& use) {
  for (const Node& node : typed.graph->nodes) {
    const auto inputs = node.own_inputs();
    for (size_t position = 0; position < inputs.size(); ++position) {
      const auto found = traces.find(inputs[position]);
      if (found == traces.end()) continue;
      const Visit visit{typed, node, position, found->second};
      note_needs(visit, use);
      const std::optional<Trace> next = node.bodies.empty() ? after(visit) : std::nullopt;
      if (!next) continue;
      for (const ValueId output : node.outputs) add_trace(output, *next, visit.is({"Where"}), traces);
    }
    if (const auto bodies = typed.bodies.find(&node); bodies != typed.bodies.end())
      follow_bodies(node, bodies->second, traces, use);
  }
}

}  // namespace

std::optional<std::pair<double, double>> Visit::extremes(size_t input) const {
  if (type(input) == nullptr) return std::nullopt;
  ValueId id = node.inputs[input];
  const Tensor* constant = nullptr;
  while (constant == nullptr) {
    const Node* maker = graph.producers[id];
    if (const auto& known = graph.types[id].contents) {
      constant = &*known;
    } else if (maker != nullptr && maker->op && maker->type == "ConstantOfShape") {
      constant = maker->attributes.find<Tensor>("value");
      if (constant == nullptr) return std::pair(0.0, 0.0);
    } else if (maker != nullptr && maker->op && (maker->type == "Expand" || maker->type == "Cast")) {
      id = maker->inputs[0];
    } else {
      return std::nullopt;
    }
  }
  if (constant->size() == 0 || constant->size() > kMostConstantElements || !is_real_number(constant->dtype()))
    return std::nullopt;
  const auto [least, most] = std::ranges::minmax(to_vector<double>(*constant));
  return std::pair(least, most);
}

std::optional<double> Visit::scalar(size_t input) const {
  const auto found = extremes(input);
  return found && found->first == found->second ? std::optional(found->first) : std::nullopt;
}

InputUse trace_input(const TypedGraph& graph, ValueId input) {
  InputUse use;
  Traces traces{{input, Trace{}}};
  follow(graph, traces, use);
  return use;
}

}  // namespace kilter::engine
