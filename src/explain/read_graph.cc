#include <fmt/ranges.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <climits>

#include "base/elements.h"
#include "base/text.h"
#include "explain/graph.h"
#include "explain/protos.h"

namespace kilter::explain {
namespace {

// The temporary models lie in another folder, so the tensors of bodies must not point to files.
void embed_tensors(Repeated<onnx::NodeProto>& nodes, TensorTaker& taker) {
  const auto embed = [&](onnx::TensorProto& proto) { put_tensor(taker.take(proto), proto); };
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) embed(*attribute.mutable_t());
      if (!attribute.has_g()) continue;
      std::ranges::for_each(*attribute.mutable_g()->mutable_initializer(), embed);
      embed_tensors(*attribute.mutable_g()->mutable_node(), taker);
    }
  }
}

std::optional<Tensor> take_constant(onnx::NodeProto& node, TensorTaker& taker) {
  if (node.op_type() != "Constant" || node.attribute_size() != 1 || node.output_size() != 1)
    return std::nullopt;
  onnx::AttributeProto value = std::move(*node.mutable_attribute(0));
  node.clear_attribute();
  switch (value.type()) {
    case onnx::AttributeProto::TENSOR: return taker.take(*value.mutable_t());
    case onnx::AttributeProto::FLOAT: return Tensor::of<float>({}, {value.f()});
    case onnx::AttributeProto::INT: return Tensor::of<int64_t>({}, {value.i()});
    case onnx::AttributeProto::FLOATS:
      return Tensor::of<float>({value.floats().begin(), value.floats().end()});
    case onnx::AttributeProto::INTS: return Tensor::of<int64_t>({value.ints().begin(), value.ints().end()});
    default: *node.add_attribute() = std::move(value); return std::nullopt;
  }
}

Names reads_of(const onnx::NodeProto& node) {
  Names reads(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& body = attribute.g();
    std::set<std::string> own;
    Names used;
    for (const auto& input : body.input()) own.insert(input.name());
    for (const auto& tensor : body.initializer()) own.insert(tensor.name());
    for (const auto& tensor : body.sparse_initializer()) own.insert(tensor.values().name());
    for (const auto& output : body.output()) used.push_back(output.name());
    for (const onnx::NodeProto& inner : body.node()) {
      own.insert(inner.output().begin(), inner.output().end());
      std::ranges::move(reads_of(inner), std::back_inserter(used));
    }
    std::ranges::copy_if(used, std::back_inserter(reads),
                         [&](const auto& name) { return !own.contains(name); });
  }
  std::erase(reads, "");
  return reads;
}

Attribute read_attribute(const onnx::AttributeProto& proto) {
  constexpr size_t kLongest = 60;
  std::string text;
  switch (proto.type()) {
    case onnx::AttributeProto::INT: text = fmt::to_string(proto.i()); break;
    case onnx::AttributeProto::FLOAT: text = fmt::to_string(proto.f()); break;
    case onnx::AttributeProto::STRING: return {quote(proto.s()), proto.s()};
    case onnx::AttributeProto::INTS: text = fmt::format("[{}]", fmt::join(proto.ints(), ", ")); break;
    case onnx::AttributeProto::FLOATS: text = fmt::format("[{}]", fmt::join(proto.floats(), ", ")); break;
    default: return {"", proto.SerializeAsString()};
  }
  return {text.size() > kLongest ? text.substr(0, kLongest) + "...]" : text, text};
}

// Exporters differ in whether they write the defaults that a schema states only in words.
bool says_nothing(const onnx::AttributeProto& attribute, const std::string& op) {
  const std::string& name = attribute.name();
  const auto all_are = [&](int64_t value) {
    return std::ranges::count(attribute.ints(), value) == attribute.ints_size();
  };
  if (name == "strides" || name == "dilations") return all_are(1);
  if (name == "pads") return all_are(0);
  return name == "kernel_shape" && op.starts_with("Conv");
}

Node read_node(const onnx::ModelProto& model, int position) {
  const onnx::NodeProto& proto = model.graph().node(position);
  const bool is_plain = proto.domain().empty() || proto.domain() == "ai.onnx";
  Node node{.name = proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name(),
            .op = is_plain ? proto.op_type() : proto.domain() + "." + proto.op_type(),
            .inputs = {proto.input().begin(), proto.input().end()},
            .outputs = {proto.output().begin(), proto.output().end()},
            .reads = reads_of(proto),
            .position = position};
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    if (!says_nothing(attribute, node.op)) node.attributes[attribute.name()] = read_attribute(attribute);
  }
  if (const onnx::OpSchema* schema = schema_of(proto, model.opset_import())) {
    node.version = schema->since_version();
    for (const auto& [name, known] : schema->attributes()) {
      if (known.default_value.has_type()) node.attributes.emplace(name, read_attribute(known.default_value));
    }
  }
  for (const onnx::FunctionProto& function : model.functions()) {
    if (function.domain() != proto.domain() || function.name() != proto.op_type()) continue;
    node.attributes["body"].bytes = fmt::to_string(std::hash<std::string>{}(function.SerializeAsString()));
  }
  return node;
}

// Some runtimes take nodes in any order.
std::vector<Node> in_order(std::vector<Node> nodes) {
  std::map<std::string, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) producers[name] = i;
  }
  std::vector<size_t> waits(nodes.size());
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::set<size_t> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].reads) {
      if (!producers.contains(name)) continue;
      ++waits[i];
      readers[producers[name]].push_back(i);
    }
    if (waits[i] == 0) ready.insert(i);
  }
  std::vector<Node> ordered;
  while (!ready.empty()) {
    const size_t next = ready.extract(ready.begin()).value();
    ordered.push_back(std::move(nodes[next]));
    for (const size_t reader : readers[next]) {
      if (--waits[reader] == 0) ready.insert(reader);
    }
  }
  if (ordered.size() != nodes.size()) fail("its nodes form a cycle");
  return ordered;
}

bool may_give_containers(const onnx::NodeProto& node, const Graph& graph) {
  const std::string& op = node.op_type();
  if (op == "SequenceAt" || op == "SequenceLength" || op == "ReverseSequence") return false;
  if (op.starts_with("Sequence") || op == "SplitToSequence" || op == "ZipMap") return true;
  if (op == "Optional" || op == "OptionalGetElement") return true;
  const auto is_container = [&](const std::string& name) { return graph.containers.contains(name); };
  if (op != "ConcatFromSequence" && std::ranges::any_of(reads_of(node), is_container)) return true;
  return std::ranges::any_of(node.attribute(), [](const onnx::AttributeProto& attribute) {
    return std::ranges::any_of(attribute.g().output(), [](const onnx::ValueInfoProto& output) {
      return output.type().has_sequence_type() || output.type().has_optional_type();
    });
  });
}

void index_nodes(const onnx::GraphProto& proto, Graph& graph) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const bool is_constant = std::ranges::all_of(
        node.reads, [&](const std::string& name) { return graph.constants.contains(name); });
    const bool is_container = may_give_containers(proto.node(node.position), graph);
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      graph.producers[name] = i;
      if (is_constant) graph.constants.insert(name);
      if (is_container) graph.containers.insert(name);
    }
  }
}

void read_inputs(const onnx::GraphProto& proto, const Names& fed, Graph& graph) {
  std::set<int64_t> batches;
  for (const onnx::ValueInfoProto& input : proto.input()) {
    if (std::ranges::count(fed, input.name()) == 0) continue;
    const auto& type = input.type().tensor_type();
    graph.input_types[input.name()] = dtype_from_onnx(type.elem_type());
    batches.insert(type.shape().dim_size() > 0 ? type.shape().dim(0).dim_value() : 0);
  }
  if (batches.size() == 1) graph.fixed_batch = std::max<int64_t>(*batches.begin(), 0);
}

}  // namespace

Graph read_graph(const Path& file, const Names& fed) {
  const auto model = std::make_shared<onnx::ModelProto>();
  const InputFile input(file);
  if (input.size() > INT_MAX || !model->ParseFromArray(input.map().get(), static_cast<int>(input.size()))) {
    fail("{} is not an ONNX model", file.string());
  }
  Graph graph{.proto = model};
  onnx::GraphProto& proto = *model->mutable_graph();
  TensorTaker taker(file);
  read_inputs(proto, fed, graph);
  for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
    Tensor value = taker.take(tensor);
    if (!graph.input_types.contains(tensor.name())) graph.stored[tensor.name()] = std::move(value);
  }
  proto.clear_initializer();
  std::vector<int> positions;
  for (int i = 0; i < proto.node_size(); ++i) {
    if (std::optional<Tensor> value = take_constant(*proto.mutable_node(i), taker)) {
      graph.stored[proto.node(i).output(0)] = std::move(*value);
    } else {
      positions.push_back(i);
    }
  }
  embed_tensors(*proto.mutable_node(), taker);
  for (onnx::FunctionProto& function : *model->mutable_functions())
    embed_tensors(*function.mutable_node(), taker);

  for (const int position : positions) graph.nodes.push_back(read_node(*model, position));
  graph.nodes = in_order(std::move(graph.nodes));
  for (const auto& entry : graph.stored) graph.constants.insert(entry.first);
  for (const auto& sparse : proto.sparse_initializer()) graph.constants.insert(sparse.values().name());
  index_nodes(proto, graph);
  return graph;
}

}  // namespace kilter::explain
