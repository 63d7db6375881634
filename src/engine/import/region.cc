#include "engine/import/region.h"

#include <algorithm>

namespace kilter::engine {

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

std::string Region::as_model(const std::vector<Input>& inputs, const std::vector<std::string_view>& outputs,
                             const Opsets& opsets, const onnx::ModelProto& whole) const {
  onnx::ModelProto model;
  // From version 4, an initializer need not be an input too.
  model.set_ir_version(std::max<int64_t>(whole.ir_version(), 4));
  for (const auto& [domain, version] : opsets) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("region");
  for (const onnx::NodeProto* proto : protos_) {
    *graph.add_node() = *proto;
    // Only a graph inside a node can call a function, as the others were inlined.
    const bool has_graph = std::ranges::any_of(proto->attribute(), &onnx::AttributeProto::has_g);
    if (has_graph && model.functions().empty()) *model.mutable_functions() = whole.functions();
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
  if (model.ByteSizeLong() > std::numeric_limits<int>::max()) fail("their weights are over 2 GB");
  return model.SerializeAsString();
}

}  // namespace kilter::engine
