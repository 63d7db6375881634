#include "engine/import/import.h"

#include <queue>
#include <unordered_map>

#include "base/text.h"
#include "engine/import/protos.h"
#include "engine/ops/registry.h"

namespace kilter::engine {
namespace {

std::string domain_of(const std::string& written) { return written == "ai.onnx" ? "" : written; }

Tensor constant_of(const Attributes& attributes) {
  if (const auto* value = attributes.find<float>("value_float")) return Tensor::of<float>({}, {*value});
  if (const auto* value = attributes.find<int64_t>("value_int")) return Tensor::of<int64_t>({}, {*value});
  if (const auto* value = attributes.find<std::string>("value_string")) {
    return Tensor::of<std::string>({}, {*value});
  }
  if (const auto* values = attributes.find<std::vector<float>>("value_floats")) return Tensor::of(*values);
  if (const auto* values = attributes.find<std::vector<int64_t>>("value_ints")) return Tensor::of(*values);
  if (const auto* values = attributes.find<std::vector<std::string>>("value_strings"))
    return Tensor::of(*values);
  return attributes.get<Tensor>("value");
}

// Keeps the file's order where it can.
void sort_nodes(Graph& graph) {
  const std::vector<const Node*> producers = graph.producers();
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::vector<size_t> waiting_for(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].inputs) {
      if (id == kNoValue || producers[id] == nullptr) continue;
      readers[producers[id] - graph.nodes.data()].push_back(i);
      ++waiting_for[i];
    }
    if (waiting_for[i] == 0) ready.push(i);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[next]));
    for (const size_t reader : readers[next]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (waiting_for[i] != 0) fail("the graph has a cycle, at or before {}", graph.nodes[i].describe());
  }
  graph.nodes = std::move(sorted);
}

class Importer {
 public:
  explicit Importer(const onnx::ModelProto& proto) {
    for (const auto& opset : proto.opset_import()) {
      opsets_[domain_of(opset.domain())] = static_cast<int>(std::clamp<int64_t>(opset.version(), 0, 1 << 20));
    }
    for (const auto& entry : proto.metadata_props()) model_.signature.metadata[entry.key()] = entry.value();
    const onnx::GraphProto& graph = proto.graph();
    for (const auto& tensor : graph.initializer())
      define(tensor.name(), ValueType::constant(read_tensor(tensor)));
    for (const auto& input : graph.input()) add_input(read_port(input));
    // Every name is defined before any is looked up, because the nodes may be in any order.
    std::vector<Node> nodes;
    for (const auto& node : graph.node()) nodes.push_back(declare(node));
    for (int i = 0; i < graph.node_size(); ++i) add_node(graph.node(i), std::move(nodes[i]));
    sort_nodes(model_.graph);
    for (const Node& node : model_.graph.nodes) infer_node(node, model_.graph.types);
    for (const auto& output : graph.output()) add_output(read_port(output));
  }

  Model take() { return std::move(model_); }

 private:
  ValueId define(const std::string& name, ValueType type = {}) {
    const ValueId id = model_.graph.add_value(name, std::move(type));
    if (!name.empty() && !ids_.emplace(name, id).second) fail("the value {} is defined twice", quote(name));
    return id;
  }

  ValueId find(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) fail("nothing defines the value {}", quote(name));
    return found->second;
  }

  void add_input(Port port) {
    // Old files list their weights among the inputs.
    if (ids_.contains(port.name) && model_.graph.types[find(port.name)].contents) return;
    model_.graph.inputs.push_back(
        define(port.name, {.kind = port.kind, .dtype = port.dtype, .dims = port.dims}));
    model_.signature.inputs.push_back(std::move(port));
  }

  // Annotations are often stale, so what was inferred wins.
  void add_output(Port port) {
    model_.graph.outputs.push_back(find(port.name));
    const ValueType& type = model_.graph.types[model_.graph.outputs.back()];
    if (type.dtype != DType::kUndefined)
      port = {port.name, type.kind, type.dtype, type.dims ? type.dims : port.dims};
    model_.signature.outputs.push_back(std::move(port));
  }

  Node declare(const onnx::NodeProto& proto) {
    const std::string domain = domain_of(proto.domain());
    Node node{.name = proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name(),
              .type = domain.empty() ? proto.op_type() : domain + "." + proto.op_type()};
    if (!opsets_.contains(domain)) fail("{}: the model imports no opset for its domain", node.describe());
    node.opset = opsets_[domain];
    for (const std::string& name : proto.output()) node.outputs.push_back(define(name));
    return node;
  }

  void add_node(const onnx::NodeProto& proto, Node node) {
    const bool constant = node.type == "Constant" && node.outputs.size() == 1;
    with_context(
        [&] { return node.describe(); },
        [&] {
          for (const auto& name : proto.input()) node.inputs.push_back(name.empty() ? kNoValue : find(name));
          node.attributes = read_attributes(proto);
          if (constant) {
            model_.graph.types[node.outputs[0]] = ValueType::constant(constant_of(node.attributes));
          } else if (const OpDef* def = find_op(domain_of(proto.domain()), proto.op_type(), node.opset)) {
            attach(*def, node);
          }
        });
    if (!constant) model_.graph.nodes.push_back(std::move(node));
  }

  void attach(const OpDef& def, Node& node) {
    const size_t required = def.max_inputs == OpDef::kAny ? node.inputs.size() : def.min_inputs;
    if (node.inputs.size() < def.min_inputs || node.inputs.size() > def.max_inputs) {
      fail("it cannot take {}", count_of(std::ssize(node.inputs), "input"));
    }
    for (size_t i = 0; i < required; ++i) {
      if (node.inputs[i] == kNoValue) fail("its input {} is required", i);
    }
    if (node.outputs.size() > def.outputs) fail("it cannot have {} outputs", node.outputs.size());
    while (node.outputs.size() < def.outputs) node.outputs.push_back(define(""));
    node.op = def.make(node.attributes, node.opset);
  }

  Model model_;
  std::unordered_map<std::string, ValueId> ids_;
  std::unordered_map<std::string, int> opsets_;
};

}  // namespace

Model import_model(std::string_view bytes) {
  if (bytes.empty()) fail("it is empty, so it is not an ONNX model");
  if (bytes.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer, not the model; run git lfs pull");
  if (bytes.size() > std::numeric_limits<int>::max()) fail("it is over 2 GB, the limit of an ONNX file");
  // A forest has a string for each node, and an arena frees them all at once.
  google::protobuf::Arena arena;
  auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  if (!proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !proto.has_graph()) {
    fail("it is not an ONNX model, or it is cut short or damaged");
  }
  if (proto.opset_import().empty()) fail("it imports no opset, so it is cut short or damaged");
  return Importer(proto).take();
}

}  // namespace kilter::engine
