#include "engine/import/region.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <functional>
#include <set>

#include "engine/ops/registry.h"

namespace kilter::engine {
namespace {

// A runtime refuses a later version than it knows. Later ones only add types, which it checks anyway.
constexpr int64_t kIrVersion = 8;

void for_each_node(Repeated<onnx::NodeProto>& nodes, const std::function<void(onnx::NodeProto&)>& visit) {
  for (onnx::NodeProto& node : nodes) {
    visit(node);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_node(*attribute.mutable_g()->mutable_node(), visit);
      for (onnx::GraphProto& graph : *attribute.mutable_graphs()) for_each_node(*graph.mutable_node(), visit);
    }
  }
}

void for_each_node(onnx::ModelProto& model, const std::function<void(onnx::NodeProto&)>& visit) {
  for_each_node(*model.mutable_graph()->mutable_node(), visit);
  for (onnx::FunctionProto& function : *model.mutable_functions())
    for_each_node(*function.mutable_node(), visit);
}

// The fallback does not know the model's folder, and must not follow a path that the engine would refuse.
void store_external_data(onnx::AttributeProto& attribute, TensorReader& tensors) {
  const auto store = [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    onnx::TensorProto stored = write_tensor(tensors.read(tensor));
    stored.set_name(tensor.name());
    tensor = std::move(stored);
  };
  const auto store_sparse = [&](onnx::SparseTensorProto& tensor) {
    store(*tensor.mutable_values());
    store(*tensor.mutable_indices());
  };
  const auto store_initializers = [&](onnx::GraphProto& graph) {
    std::ranges::for_each(*graph.mutable_initializer(), store);
    std::ranges::for_each(*graph.mutable_sparse_initializer(), store_sparse);
  };
  if (attribute.has_t()) store(*attribute.mutable_t());
  if (attribute.has_sparse_tensor()) store_sparse(*attribute.mutable_sparse_tensor());
  if (attribute.has_g()) store_initializers(*attribute.mutable_g());
  std::ranges::for_each(*attribute.mutable_tensors(), store);
  std::ranges::for_each(*attribute.mutable_sparse_tensors(), store_sparse);
  std::ranges::for_each(*attribute.mutable_graphs(), store_initializers);
}

// Tells whether it changed any. An opset later than the engine's may have changed any operator.
bool lower_opsets(onnx::ModelProto& model) {
  bool lowered = false;
  for (onnx::OperatorSetIdProto& opset : *model.mutable_opset_import()) {
    const int version = static_cast<int>(opset.version());
    if (version > newest_opset(opset.domain()) || !model.functions().empty()) continue;
    int needed = 1;
    for_each_node(model, [&](const onnx::NodeProto& node) {
      if (domain_of(node.domain()) != opset.domain()) return;
      const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), version, opset.domain());
      needed = std::max(needed, schema == nullptr ? version : schema->since_version());
    });
    lowered = lowered || needed < version;
    opset.set_version(std::min(needed, version));
  }
  return lowered;
}

}  // namespace

void Region::add(const OrderedNode& node, LackingNode description) {
  protos_.push_back(node.proto);
  descriptions_.push_back(std::move(description));
  for (const std::string_view name : node.reads) {
    if (const auto own = defined_.find(name); own != defined_.end()) {
      ++own->second;
    } else if (std::ranges::find(inputs_, name) == inputs_.end()) {
      inputs_.push_back(name);
    }
  }
  for (const std::string& name : node.proto->output()) {
    if (!name.empty()) defined_.emplace(name, 0);
  }
}

bool Region::feeds(const OrderedNode& node) const {
  return !defined_.empty() &&
         std::ranges::any_of(node.reads, [&](std::string_view name) { return defined_.contains(name); });
}

std::vector<std::string_view> Region::outputs(
    const std::unordered_map<std::string_view, size_t>& read_counts) const {
  std::vector<std::string_view> names;
  for (const onnx::NodeProto* proto : protos_) {
    for (const std::string& name : proto->output()) {
      const auto reads = read_counts.find(name);
      if (!name.empty() && reads != read_counts.end() && reads->second > defined_.at(name))
        names.emplace_back(name);
    }
  }
  return names;
}

bool is_stored(const ValueType& type) {
  // A model cannot be over 2 GB.
  constexpr size_t kMaxStoredBytes = size_t{256} << 20;
  return type.contents && type.contents->byte_size() <= kMaxStoredBytes;
}

onnx::ModelProto Region::as_model(const std::vector<Input>& inputs,
                                  const std::vector<std::string_view>& outputs, const Opsets& opsets,
                                  const onnx::ModelProto& whole, TensorReader& tensors) const {
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("region");
  for (const onnx::NodeProto* proto : protos_) {
    *graph.add_node() = *proto;
    // Only a graph inside a node can call a function, as the others were inlined.
    const bool has_graph = std::ranges::any_of(proto->attribute(), &onnx::AttributeProto::has_g);
    if (has_graph && model.functions().empty()) *model.mutable_functions() = whole.functions();
  }
  // An opset that the fallback does not know matters only if a node is of its domain.
  std::set<std::string> domains;
  for_each_node(model, [&](onnx::NodeProto& node) {
    domains.insert(domain_of(node.domain()));
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) store_external_data(attribute, tensors);
  });
  for (const auto& [domain, version] : opsets) {
    if (!domains.contains(domain)) continue;
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  for (const auto& [name, type] : inputs) {
    if (type == nullptr) {
      for (onnx::NodeProto& node : *graph.mutable_node())
        std::ranges::replace(*node.mutable_input(), name, "");
    } else if (is_stored(*type)) {
      (*graph.add_initializer() = write_tensor(*type->contents)).set_name(name);
    } else {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(name);
      *input.mutable_type() = write_type(type->port());
    }
  }
  for (const std::string_view name : outputs) graph.add_output()->set_name(name);
  return model;
}

std::shared_ptr<const Op> compile_region(onnx::ModelProto model, const Fallback& fallback) {
  if (model.ByteSizeLong() > std::numeric_limits<int>::max()) fail("their weights are over 2 GB");
  try {
    return fallback.compile(model.SerializeAsString());
  } catch (const Error&) {
    if (!lower_opsets(model)) throw;
  }
  return fallback.compile(model.SerializeAsString());
}

}  // namespace kilter::engine
