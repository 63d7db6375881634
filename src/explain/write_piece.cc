#include "explain/write_piece.h"

#include <algorithm>
#include <functional>

#include "base/elements.h"
#include "explain/protos.h"

namespace kilter::explain {
namespace {

// Shape inference reads small tensors, and finds only those that the model itself holds.
constexpr size_t kMostEmbeddedBytes = 4096;
constexpr size_t kMostModelBytes = size_t{1} << 30;

using Rename = std::function<std::string(const std::string&)>;

void rename_all(onnx::GraphProto& graph, const Rename& rename) {
  for (auto* ports : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& port : *ports) port.set_name(rename(port.name()));
  }
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) tensor.set_name(rename(tensor.name()));
  for (auto& sparse : *graph.mutable_sparse_initializer()) {
    sparse.mutable_values()->set_name(rename(sparse.values().name()));
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (std::string& name : *node.mutable_input()) name = rename(name);
    for (std::string& name : *node.mutable_output()) name = rename(name);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) rename_all(*attribute.mutable_g(), rename);
    }
  }
}

class PieceWriter {
 public:
  PieceWriter(const Graph& graph, const Piece& piece, const WriteOptions& options)
      : graph_(graph),
        source_(graph.proto->graph()),
        piece_(piece),
        options_(options),
        cut_(cut_of(graph, piece)) {
    for (const onnx::ValueInfoProto& input : source_.input()) declared_[input.name()] = &input;
  }

  WrittenPiece write() {
    const onnx::ModelProto& source = *graph_.proto;
    // Before version 4, every initializer had to be an input too.
    model_.set_ir_version(std::max<int64_t>(source.ir_version(), 4));
    model_.set_producer_name("kilter");
    *model_.mutable_opset_import() = source.opset_import();
    *model_.mutable_functions() = source.functions();
    target_.set_name("piece");
    for (const std::string& name : cut_.inputs) add_input(name);
    for (const std::string& name : cut_.stored) add_stored(name);
    for (const size_t index : cut_.nodes) add_node(graph_.nodes[index]);
    for (const std::string& name : piece_.outputs) add_output(name);
    if (options_.float64 != nullptr) {
      written_.narrow_operators = widen_nodes(model_, known_types());
    } else {
      keep_annotations();
    }
    if (!options_.all_inputs.empty()) present();
    if (!model_.SerializeToString(&written_.bytes)) fail("the nodes are too large for one ONNX file");
    return std::move(written_);
  }

 private:
  DType type_for(const Tensor& tensor) const {
    return options_.float64 != nullptr && is_widened(tensor.dtype()) ? DType::kFloat64 : tensor.dtype();
  }

  void declare(const std::string& name, const Tensor& tensor, onnx::ValueInfoProto& port) const {
    port.set_name(name);
    auto& type = *port.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(type_for(tensor)));
    auto& shape = *type.mutable_shape();
    for (const int64_t size : tensor.shape()) {
      auto& dim = *shape.add_dim();
      if (!options_.free_dims) dim.set_dim_value(size);
    }
  }

  // An optimiser treats open and fixed dimensions differently, so the model's own inputs keep theirs.
  void add_input(const std::string& name) {
    const bool is_own = declared_.contains(name) && options_.float64 == nullptr && !options_.free_dims;
    if (is_own) {
      *target_.add_input() = *declared_.at(name);
    } else {
      declare(name, piece_.given.at(name), *target_.add_input());
    }
  }

  void add_stored(const std::string& name) {
    // An optimiser does not fold what a caller could replace.
    if (declared_.contains(name) && graph_.proto->ir_version() >= 4 && options_.float64 == nullptr) {
      *target_.add_input() = *declared_.at(name);
    }
    const auto found = graph_.stored.find(name);
    if (found == graph_.stored.end()) {
      for (const auto& sparse : source_.sparse_initializer()) {
        if (sparse.values().name() == name) *target_.add_sparse_initializer() = sparse;
      }
      return;
    }
    const Tensor& tensor = found->second;
    const DType dtype = type_for(tensor);
    onnx::TensorProto& proto = *target_.add_initializer();
    proto.set_name(name);
    if (options_.weights == nullptr || dtype == DType::kString || tensor.byte_size() <= kMostEmbeddedBytes) {
      embedded_bytes_ += tensor.byte_size();
      if (embedded_bytes_ > kMostModelBytes) fail("the nodes have over 1 GiB of weights");
      put_tensor(cast_to(tensor, dtype), proto);
      return;
    }
    proto.set_data_type(static_cast<int>(dtype));
    proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    const auto set = [&](const char* key, const std::string& value) {
      auto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    set("offset", fmt::to_string(options_.weights->place(name, tensor, dtype)));
    set("length", fmt::to_string(byte_count(dtype, tensor.shape())));
    set("location", options_.weights->location());
  }

  // A given tensor keeps its name, as bodies may capture it. What its node computes gets another.
  std::string computed_name(const std::string& name) const {
    return std::ranges::count(cut_.inputs, name) > 0 && graph_.producers.contains(name) ? name + "#computed"
                                                                                        : name;
  }

  void add_node(const Node& node) {
    onnx::NodeProto& proto = *target_.add_node();
    proto = source_.node(node.position);
    for (std::string& name : *proto.mutable_output()) name = computed_name(name);
  }

  void add_output(const std::string& name) {
    std::string own = computed_name(name);
    if (options_.shapes_only) {
      onnx::NodeProto& shape = *target_.add_node();
      shape.set_op_type("Shape");
      shape.add_input(own);
      own += "#shape";
      shape.add_output(own);
    }
    written_.output_names[own] = name;
    onnx::ValueInfoProto& port = *target_.add_output();
    port.set_name(own);
    if (const auto seen = options_.seen_outputs.find(name); seen != options_.seen_outputs.end()) {
      declare(own, seen->second, port);
      // The two sides may differ in shape, and a smaller input has a smaller output.
      for (auto& dim : *port.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim())
        dim.Clear();
    }
  }

  Types known_types() const {
    Types types = *options_.float64;
    for (const Tensors* tensors : {&graph_.stored, &piece_.given}) {
      for (const auto& [name, tensor] : *tensors) types[name] = tensor.dtype();
    }
    return types;
  }

  // Fusions depend on them. They may be untrue of a piece that is fed from the middle.
  void keep_annotations() {
    const auto is_own = [&](const std::string& name) { return declared_.contains(name); };
    if (options_.free_dims || !std::ranges::all_of(cut_.inputs, is_own)) return;
    for (const onnx::ValueInfoProto& info : source_.value_info()) {
      const auto found = graph_.producers.find(info.name());
      if (found != graph_.producers.end() && std::ranges::binary_search(cut_.nodes, found->second) &&
          !written_.output_names.contains(info.name())) {
        *target_.add_value_info() = info;
      }
    }
  }

  void present() {
    std::set<std::string> taken;
    for (const auto& entry : options_.renamed) taken.insert(entry.second);
    for (const auto& entry : options_.all_inputs) taken.insert(entry.first);
    const Rename rename = [&](const std::string& name) {
      const auto found = options_.renamed.find(name);
      if (found != options_.renamed.end()) return found->second;
      return taken.contains(name) ? name + "#own" : name;
    };
    rename_all(target_, rename);
    std::map<std::string, std::string> output_names;
    for (const auto& [own, name] : written_.output_names) output_names[rename(own)] = name;
    written_.output_names = std::move(output_names);

    Repeated<onnx::ValueInfoProto> inputs;
    inputs.Swap(target_.mutable_input());
    for (const auto& [name, tensor] : options_.all_inputs) {
      const auto found = std::ranges::find(inputs, name, &onnx::ValueInfoProto::name);
      if (found == inputs.end()) {
        declare(name, tensor, *target_.add_input());
      } else {
        *target_.add_input() = *found;
      }
    }
  }

  const Graph& graph_;
  const onnx::GraphProto& source_;
  const Piece& piece_;
  const WriteOptions& options_;
  Cut cut_;
  std::map<std::string, const onnx::ValueInfoProto*> declared_;
  onnx::ModelProto model_;
  onnx::GraphProto& target_ = *model_.mutable_graph();
  size_t embedded_bytes_ = 0;
  WrittenPiece written_;
};

}  // namespace

WrittenPiece write_piece(const Graph& graph, const Piece& piece, const WriteOptions& options) {
  return PieceWriter(graph, piece, options).write();
}

std::string write_tensor(const std::string& name, const Tensor& tensor) {
  onnx::TensorProto proto;
  proto.set_name(name);
  put_tensor(tensor, proto);
  return proto.SerializeAsString();
}

}  // namespace kilter::explain
