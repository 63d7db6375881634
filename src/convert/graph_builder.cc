#include "convert/graph_builder.h"

#include <onnx/checker.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/elements.h"
#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

constexpr const char* kMlDomain = "ai.onnx.ml";

// The first with NumPy's broadcasting, and the oldest that ONNX Runtime supports.
constexpr int kOldestOpset = 7;

struct OperatorNeeds {
  std::string_view op;
  int opset = kOldestOpset;
  int ml_opset = 0;
  int ir_version = 4;  // the first in which an initializer need not be an input
};

constexpr auto kNeeds = std::to_array<OperatorNeeds>({
    {"Greater", 9},
    {"IsNaN", 9},
    {"Sign", 9},
    {"Where", 9},
    {"Mod", 10},
    {"GatherElements", 11},
    {"TreeEnsembleRegressor", kOldestOpset, 3, 8},  // for the *_as_tensor attributes
    {"TreeEnsemble", kOldestOpset, 5, 10},
});

void describe(onnx::ValueInfoProto& info, const std::string& name, DType dtype, const Shape& row_shape) {
  info.set_name(name);
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(dtype));
  type.mutable_shape()->add_dim()->set_dim_param("N");
  for (const int64_t size : row_shape) type.mutable_shape()->add_dim()->set_dim_value(size);
}

void store(onnx::TensorProto& proto, const Tensor& tensor) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) proto.add_string_data(text);
  } else {
    proto.mutable_raw_data()->assign(tensor.data<char>(), tensor.byte_size());
  }
}

struct AttributeWriter {
  void operator()(int64_t value) const {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(value);
  }
  void operator()(const std::string& value) const {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(value);
  }
  void operator()(const std::vector<int64_t>& values) const {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    proto.set_type(onnx::AttributeProto::STRINGS);
    for (const std::string& value : values) proto.add_strings(value);
  }
  void operator()(const Tensor& value) const {
    proto.set_type(onnx::AttributeProto::TENSOR);
    store(*proto.mutable_t(), value);
  }

  onnx::AttributeProto& proto;
};

}  // namespace

struct GraphBuilder::State {
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
  OperatorNeeds needs;
};

GraphBuilder::GraphBuilder(const std::string& description) : state_(std::make_unique<State>()) {
  state_->model.set_producer_name("kilter");
  state_->graph.set_name(description.empty() ? "model" : description);
}

GraphBuilder::~GraphBuilder() = default;

std::string GraphBuilder::input(const std::string& name, DType dtype, const Shape& row_shape) {
  describe(*state_->graph.add_input(), name, dtype, row_shape);
  return name;
}

void GraphBuilder::output(const std::string& value, const std::string& name, DType dtype,
                          const Shape& row_shape) {
  for (onnx::NodeProto& proto : *state_->graph.mutable_node()) {
    std::ranges::replace(*proto.mutable_input(), value, name);
    std::ranges::replace(*proto.mutable_output(), value, name);
  }
  describe(*state_->graph.add_output(), name, dtype, row_shape);
}

std::string GraphBuilder::constant(const Tensor& tensor) {
  std::string name = fmt::format("constant_{}", state_->graph.initializer_size());
  onnx::TensorProto& proto = *state_->graph.add_initializer();
  proto.set_name(name);
  store(proto, tensor);
  return name;
}

std::string GraphBuilder::scalar(double value, DType dtype) {
  return constant(cast_to(Tensor::of<double>({}, {value}), dtype));
}

std::string GraphBuilder::node(const std::string& op, const std::vector<std::string>& inputs,
                               const std::vector<Attribute>& attributes) {
  std::string name = fmt::format("{}_{}", ascii_lower(op), state_->graph.node_size());
  onnx::NodeProto& proto = *state_->graph.add_node();
  proto.set_op_type(op);
  proto.set_name(name);
  proto.add_output(name);
  for (const std::string& value : inputs) proto.add_input(value);
  for (const Attribute& attribute : attributes) {
    onnx::AttributeProto& written = *proto.add_attribute();
    written.set_name(attribute.name);
    std::visit(AttributeWriter{written}, attribute.value);
  }
  if (const auto* needs = std::ranges::find(kNeeds, op, &OperatorNeeds::op); needs != kNeeds.end()) {
    if (needs->ml_opset > 0) proto.set_domain(kMlDomain);
    require_opset(needs->opset);
    state_->needs.ml_opset = std::max(state_->needs.ml_opset, needs->ml_opset);
    state_->needs.ir_version = std::max(state_->needs.ir_version, needs->ir_version);
  }
  return name;
}

std::string GraphBuilder::cast(const std::string& value, DType dtype) {
  return node("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

std::string GraphBuilder::second_output() {
  onnx::NodeProto& latest = *state_->graph.mutable_node()->rbegin();
  return *latest.add_output() = latest.name() + "_second";
}

void GraphBuilder::require_opset(int version) {
  state_->needs.opset = std::max(state_->needs.opset, version);
}

std::string GraphBuilder::finish(const std::map<std::string, std::string>& metadata) {
  onnx::ModelProto& model = state_->model;
  model.set_ir_version(state_->needs.ir_version);
  for (const auto& [domain, version] :
       {std::pair("", state_->needs.opset), {kMlDomain, state_->needs.ml_opset}}) {
    if (version == 0) continue;
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  for (const auto& [key, value] : metadata) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (model.ByteSizeLong() > INT_MAX) fail("the model would exceed the 2 GB that an ONNX file can hold");
  try {
    onnx::checker::check_model(model, /*full_check=*/true);
  } catch (const std::runtime_error& error) {
    fail("the converted model fails the ONNX checker, which is a fault in Kilter: {}", error.what());
  }
  return model.SerializeAsString();
}

}  // namespace kilter
