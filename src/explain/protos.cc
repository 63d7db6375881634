#include "explain/protos.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "base/memory.h"
#include "base/text.h"
#include "explain/graph.h"

namespace kilter::explain {
namespace {

// Each entry of a typed field holds `width` bytes of the tensor, in its low end.
template <class Field>
std::string low_bytes(const Field& field, size_t width) {
  std::string bytes(field.size() * width, '\0');
  for (int i = 0; i < field.size(); ++i) std::memcpy(&bytes[i * width], &field[i], width);
  return bytes;
}

std::string take_bytes(onnx::TensorProto& proto, DType dtype) {
  if (proto.has_raw_data()) return std::move(*proto.mutable_raw_data());
  const size_t width = ceil_div(bits_of(dtype), 8);
  if (!proto.float_data().empty()) return low_bytes(proto.float_data(), 4);
  if (!proto.double_data().empty()) return low_bytes(proto.double_data(), 8);
  if (!proto.int64_data().empty()) return low_bytes(proto.int64_data(), 8);
  if (!proto.uint64_data().empty()) return low_bytes(proto.uint64_data(), std::min<size_t>(width, 8));
  return low_bytes(proto.int32_data(), std::min<size_t>(width, 4));
}

Tensor adopt(DType dtype, const Shape& shape, const char* bytes, std::shared_ptr<void> owner) {
  const Tensor view = Tensor::view(dtype, shape, bytes, std::move(owner));
  const size_t alignment = std::min(ceil_div(bits_of(dtype), 8), sizeof(double));
  return reinterpret_cast<uintptr_t>(bytes) % alignment == 0 ? view : view.clone();
}

void clear_elements(onnx::TensorProto& proto) {
  onnx::TensorProto empty;
  if (proto.has_name()) empty.set_name(proto.name());
  proto.Swap(&empty);
}

class Widener {
 public:
  Widener(const onnx::ModelProto& model, const std::map<std::string, DType>& types)
      : opsets_(model.opset_import()), types_(types) {
    for (const auto& function : model.functions()) functions_.emplace(function.domain(), function.name());
  }

  void widen(Repeated<onnx::NodeProto>& nodes) {
    Repeated<onnx::NodeProto> before;
    before.Swap(&nodes);
    for (onnx::NodeProto& node : before) widen(node, nodes);
  }

  std::set<std::string> narrow_operators;

 private:
  using Slots = std::vector<onnx::OpSchema::FormalParameter>;

  void widen(onnx::NodeProto& node, Repeated<onnx::NodeProto>& nodes) {
    const onnx::OpSchema* schema = schema_of(node, opsets_);
    const bool is_call = functions_.contains({node.domain(), node.op_type()});
    bool stays_narrow = false;
    for (int i = 0; i < node.input_size() && !is_call; ++i) {
      if (!needs_cast(node.input(i), schema == nullptr ? nullptr : &schema->inputs(), i)) continue;
      const std::string narrow = new_name();
      *nodes.Add() = cast(node.input(i), narrow, DType::kFloat32);
      node.set_input(i, narrow);
      stays_narrow |= i == 0;
    }
    std::vector<onnx::NodeProto> after;
    for (int i = 0; i < node.output_size() && !is_call; ++i) {
      if (!needs_cast(node.output(i), schema == nullptr ? nullptr : &schema->outputs(), i)) continue;
      const std::string narrow = new_name();
      after.push_back(cast(narrow, node.output(i), DType::kFloat64));
      node.set_output(i, narrow);
      stays_narrow |= i == 0;
    }
    if (stays_narrow) {
      narrow_operators.insert(node.op_type());
    } else {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) widen(attribute, node.op_type());
    }
    *nodes.Add() = std::move(node);
    for (onnx::NodeProto& next : after) *nodes.Add() = std::move(next);
  }

  // Whether a float goes through a slot that cannot be float64.
  bool needs_cast(const std::string& name, const Slots* slots, size_t index) const {
    if (name.empty()) return false;
    const auto known = types_.find(name);
    if (slots == nullptr || slots->empty()) return known != types_.end() && is_widened(known->second);
    const auto& slot = (*slots)[std::min(index, slots->size() - 1)];
    const auto allows = [&](std::string_view type) {
      return std::ranges::any_of(slot.GetTypes(),
                                 [&](const std::string* allowed) { return *allowed == type; });
    };
    return allows("tensor(float)") && !allows("tensor(double)") &&
           (known == types_.end() || is_widened(known->second));
  }

  void widen(onnx::AttributeProto& attribute, const std::string& op) {
    const std::string& name = attribute.name();
    const bool names_type = name == "to" || name == "dtype" || name == "stash_type" ||
                            name == "softmax_precision" || name == "output_datatype";
    if (names_type && attribute.has_i() && is_widened(dtype_from_onnx(attribute.i()))) {
      attribute.set_i(onnx::TensorProto::DOUBLE);
    } else if (attribute.has_g()) {
      widen(*attribute.mutable_g());
    } else if (attribute.has_t() && name == "value") {
      widen(*attribute.mutable_t());
    } else if (op == "Constant" && name.starts_with("value_float") && !attribute.has_ref_attr_name()) {
      const Tensor value = attribute.has_f()
                               ? Tensor::of<double>({}, {attribute.f()})
                               : Tensor::of<double>({attribute.floats().begin(), attribute.floats().end()});
      attribute.Clear();
      attribute.set_name("value");
      attribute.set_type(onnx::AttributeProto::TENSOR);
      put_tensor(value, *attribute.mutable_t());
    }
  }

  void widen(onnx::GraphProto& body) {
    body.clear_value_info();
    for (auto* ports : {body.mutable_input(), body.mutable_output()}) {
      for (onnx::ValueInfoProto& port : *ports) {
        if (port.type().has_tensor_type() &&
            is_widened(dtype_from_onnx(port.type().tensor_type().elem_type()))) {
          port.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::DOUBLE);
        }
      }
    }
    for (onnx::TensorProto& tensor : *body.mutable_initializer()) widen(tensor);
    widen(*body.mutable_node());
  }

  static void widen(onnx::TensorProto& proto) {
    if (!is_widened(dtype_from_onnx(proto.data_type()))) return;
    put_tensor(cast_to(TensorTaker({}).take(proto), DType::kFloat64), proto);
  }

  static onnx::NodeProto cast(const std::string& from, const std::string& to, DType dtype) {
    onnx::NodeProto node;
    node.set_op_type("Cast");
    node.add_input(from);
    node.add_output(to);
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name("to");
    attribute.set_type(onnx::AttributeProto::INT);
    attribute.set_i(static_cast<int64_t>(dtype));
    return node;
  }

  std::string new_name() { return fmt::format("kilter#narrow{}", casts_++); }

  const Repeated<onnx::OperatorSetIdProto>& opsets_;
  const std::map<std::string, DType>& types_;
  std::set<std::pair<std::string, std::string>> functions_;
  int casts_ = 0;
};

}  // namespace

Tensor TensorTaker::take(onnx::TensorProto& proto) {
  const DType dtype = dtype_from_onnx(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  const auto require = [&](bool sound) {
    if (!sound) fail("the tensor {} does not hold what its type and shape need", quote(proto.name()));
  };
  require(dtype != DType::kUndefined);
  Tensor tensor;
  if (dtype == DType::kString) {
    require(proto.string_data_size() == element_count(shape));
    tensor = Tensor::of<std::string>(shape, {proto.string_data().begin(), proto.string_data().end()});
  } else if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    tensor = map_external(proto, dtype, shape);
  } else {
    const auto bytes = std::make_shared<std::string>(take_bytes(proto, dtype));
    require(bytes->size() == byte_count(dtype, shape));
    tensor = adopt(dtype, shape, bytes->data(), bytes);
  }
  if (dtype == DType::kBool) tensor = cast_to(Tensor::view(DType::kUint8, shape, tensor.data()), dtype);
  clear_elements(proto);
  return tensor;
}

Tensor TensorTaker::map_external(const onnx::TensorProto& proto, DType dtype, const Shape& shape) {
  std::string location;
  int64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_integer(entry.value()).value_or(-1);
  }
  if (!files_.contains(location)) {
    // A repro copies these bytes, so they must be the model's own. A download cache links both to one folder.
    namespace fs = std::filesystem;
    const Path folder = fs::absolute(model_).parent_path();
    const Path path = fs::weakly_canonical(folder / location);
    const auto holds = [&](const Path& top) { return std::ranges::mismatch(top, path).in1 == top.end(); };
    if (!holds(fs::weakly_canonical(folder)) &&
        !holds(fs::weakly_canonical(folder / model_.filename()).parent_path())) {
      fail("the external data {} leaves the model's folder", quote(location));
    }
    const InputFile file(path);
    files_[location] = {file.map(), file.size()};
  }
  const auto& [pages, size] = files_[location];
  if (offset < 0 || std::cmp_greater(offset, size) || byte_count(dtype, shape) > size - offset) {
    fail("the external data {} is cut short", quote(location));
  }
  return adopt(dtype, shape, static_cast<const char*>(pages.get()) + offset, pages);
}

void put_tensor(const Tensor& tensor, onnx::TensorProto& proto) {
  clear_elements(proto);
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) proto.add_string_data(text);
  } else {
    proto.set_raw_data(std::string_view(tensor.data<char>(), tensor.byte_size()));
  }
}

const onnx::OpSchema* schema_of(const onnx::NodeProto& node,
                                const Repeated<onnx::OperatorSetIdProto>& opsets) {
  const auto plain = [](const std::string& domain) { return domain == "ai.onnx" ? "" : domain; };
  for (const auto& opset : opsets) {
    if (plain(opset.domain()) != plain(node.domain())) continue;
    return onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset.version()),
                                          plain(node.domain()));
  }
  return nullptr;
}

std::set<std::string> widen_nodes(onnx::ModelProto& model, const std::map<std::string, DType>& types) {
  Widener widener(model, types);
  widener.widen(*model.mutable_graph()->mutable_node());
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    function.clear_value_info();
    widener.widen(*function.mutable_node());
  }
  return widener.narrow_operators;
}

}  // namespace kilter::explain
