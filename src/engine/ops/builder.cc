#include "engine/ops/builder.h"

#include "base/elements.h"
#include "base/text.h"
#include "engine/ir/infer.h"
#include "engine/ops/registry.h"

namespace kilter::engine {
namespace {

DType widened(DType dtype, Widen widen) {
  if (widen == Widen::kNothing) return dtype;
  if (dtype == DType::kFloat16 || dtype == DType::kBfloat16) return DType::kFloat32;
  if (widen == Widen::kHalves) return dtype;
  switch (dtype) {
    case DType::kInt8:
    case DType::kUint8:
    case DType::kInt16:
    case DType::kUint16: return DType::kInt32;
    case DType::kUint32: return DType::kInt64;
    default: return dtype;
  }
}

Tensor tensor_of(std::string_view name, const Attributes::Item& item) {
  if (const auto* value = std::get_if<int64_t>(&item)) return Tensor::of<int64_t>({}, {*value});
  if (const auto* value = std::get_if<float>(&item)) return Tensor::of<float>({}, {*value});
  if (const auto* values = std::get_if<std::vector<int64_t>>(&item)) return Tensor::of(*values);
  if (const auto* values = std::get_if<std::vector<float>>(&item)) return Tensor::of(*values);
  fail("the attribute {} has the wrong type", name);
}

void require_counts(const OpDef& def, Request& request) {
  std::vector<ValueId>& inputs = request.inputs;
  while (inputs.size() > def.max_inputs && inputs.back() == kNoValue) inputs.pop_back();
  if (inputs.size() < def.min_inputs || inputs.size() > def.max_inputs) {
    fail("it cannot take {}", count_of(std::ssize(inputs), "input"));
  }
  // The optional inputs of Loop and Scan come before their variadic ones.
  const bool all_required = def.max_inputs == OpDef::kAny && def.bodies.empty();
  for (size_t i = 0; i < (all_required ? inputs.size() : def.min_inputs); ++i) {
    if (inputs[i] == kNoValue) fail("its input {} is required", i);
  }
  if (request.wanted.size() > def.outputs || request.wanted.empty()) {
    fail("it cannot have {}", count_of(std::ssize(request.wanted), "output"));
  }
}

}  // namespace

ValueId Builder::constant(const Tensor& tensor) {
  return graph_->add_value(name_, ValueType::constant(tensor));
}

ValueId Builder::scalar(double value, DType dtype) {
  return constant(cast_to(Tensor::of<double>({}, {value}), dtype));
}

ValueId Builder::ints(const std::vector<int64_t>& values) { return constant(Tensor::of(values)); }

ValueId Builder::add(std::string_view type, std::vector<ValueId> inputs, Attributes attributes) {
  return add_all(type, std::move(inputs), 1, std::move(attributes))[0];
}

std::vector<ValueId> Builder::add_all(std::string_view type, std::vector<ValueId> inputs, size_t outputs,
                                      Attributes attributes) {
  const OpDef& def = newest_op(type);
  if (def.make == nullptr && def.expand == nullptr) unsupported("it needs {}", type);
  return apply(def, {std::max(newest_opset(def.domain), def.since), std::move(inputs), std::move(attributes),
                     std::vector<bool>(outputs, true)});
}

ValueId Builder::cast(ValueId id, DType to) {
  return dtype(id) == to ? id : add("Cast", {id}, {{"to", static_cast<int64_t>(to)}});
}

std::vector<ValueId> Builder::apply(const OpDef& def, Request request) {
  move_attributes(def, request);
  require_counts(def, request);
  const std::vector<bool> wanted = request.wanted;
  const DType narrow = widen_inputs(def.widen, request);
  std::vector<ValueId> outputs =
      def.expand != nullptr ? def.expand(*this, request) : append(def, std::move(request));
  outputs.resize(wanted.size(), kNoValue);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!wanted[i]) {
      outputs[i] = kNoValue;
    } else if (outputs[i] == kNoValue) {
      unsupported("its output {} is not implemented", i);
    } else if (narrow != DType::kUndefined && ((def.narrowed_outputs >> std::min<size_t>(i, 31)) & 1) != 0 &&
               dtype(outputs[i]) == widened(narrow, def.widen)) {
      outputs[i] = cast(outputs[i], narrow);
    }
  }
  return outputs;
}

void Builder::move_attributes(const OpDef& def, Request& request) {
  for (const MovedAttribute& moved : def.moved) {
    const auto found = request.attributes.items().find(moved.name);
    if (request.opset >= moved.since || found == request.attributes.items().end()) continue;
    if (request.inputs.size() <= moved.input) request.inputs.resize(moved.input + 1, kNoValue);
    request.inputs[moved.input] = constant(tensor_of(moved.name, found->second));
  }
}

// Gives the type to cast outputs back to: that of the first widened input, unless an input before it
// had the wide type already.
DType Builder::widen_inputs(Widen widen, Request& request) {
  DType narrow = DType::kUndefined;
  std::vector<DType> untouched;
  for (ValueId& id : request.inputs) {
    if (id == kNoValue) continue;
    const DType given = dtype(id);
    const DType wide = widened(given, widen);
    if (wide == given || !graph_->types[id].is_tensor()) {
      if (widen != Widen::kNothing) untouched.push_back(given);
      continue;
    }
    if (narrow == DType::kUndefined && std::ranges::find(untouched, wide) == untouched.end()) narrow = given;
    id = cast(id, wide);
  }
  return narrow;
}

std::vector<ValueId> Builder::append(const OpDef& def, Request request) {
  Node node{.name = name_, .type = type_name(def.domain, def.name), .opset = request.opset};
  node.op = def.make(request.attributes, request.opset);
  node.inputs = std::move(request.inputs);
  node.attributes = std::move(request.attributes);
  const bool variadic = def.outputs == OpDef::kAny;
  for (size_t i = 0; i < (variadic ? request.wanted.size() : def.outputs); ++i) {
    const bool computed = variadic || i < def.required_outputs || request.wants(i);
    node.outputs.push_back(computed ? graph_->add_value(name_) : kNoValue);
  }
  if (request.add_bodies) request.add_bodies(node);
  (guarded_ ? infer_guarded_node : infer_node)(node, graph_->types);
  return graph_->nodes.emplace_back(std::move(node)).outputs;
}

}  // namespace kilter::engine
