#include "engine/import/protos.h"

#include <algorithm>

namespace kilter::engine {
namespace {

template <class T, class Field>
std::vector<T> list_of(const Field& field) {
  return {field.begin(), field.end()};
}

// The first version of the format did not store an attribute's type.
onnx::AttributeProto::AttributeType type_of(const onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  if (proto.type() != Proto::UNDEFINED) return proto.type();
  if (proto.has_i()) return Proto::INT;
  if (proto.has_f()) return Proto::FLOAT;
  if (proto.has_s()) return Proto::STRING;
  if (proto.has_t()) return Proto::TENSOR;
  if (proto.floats_size() > 0) return Proto::FLOATS;
  return proto.strings_size() > 0 ? Proto::STRINGS : Proto::INTS;
}

Attributes::Item read_item(const onnx::AttributeProto& proto, TensorReader& tensors) {
  switch (type_of(proto)) {
    case onnx::AttributeProto::INT: return proto.i();
    case onnx::AttributeProto::FLOAT: return proto.f();
    case onnx::AttributeProto::STRING: return proto.s();
    case onnx::AttributeProto::TENSOR: return tensors.read(proto.t());
    case onnx::AttributeProto::SPARSE_TENSOR: return tensors.read(proto.sparse_tensor());
    case onnx::AttributeProto::INTS: return list_of<int64_t>(proto.ints());
    case onnx::AttributeProto::FLOATS: return list_of<float>(proto.floats());
    case onnx::AttributeProto::STRINGS: return list_of<std::string>(proto.strings());
    case onnx::AttributeProto::TYPE_PROTO: return read_type(proto.tp());
    default: return {};
  }
}

Port read_map(const onnx::TypeProto::Map& map, ValueKind kind) {
  return {.kind = kind,
          .dtype = dtype_from_onnx(map.value_type().tensor_type().elem_type()),
          .key_dtype = dtype_from_onnx(map.key_type())};
}

}  // namespace

Opsets read_opsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& opset : imports) {
    // Converters that merge graphs may list a domain twice.
    int& version = opsets[domain_of(opset.domain())];
    version = static_cast<int>(std::clamp<int64_t>(opset.version(), version, 1 << 20));
  }
  return opsets;
}

Attributes read_attributes(const onnx::NodeProto& proto, TensorReader& tensors) {
  Attributes attributes;
  for (const auto& attribute : proto.attribute())
    attributes.set(attribute.name(), read_item(attribute, tensors));
  return attributes;
}

Port read_type(const onnx::TypeProto& proto) {
  if (proto.has_optional_type()) {
    Port port = read_type(proto.optional_type().elem_type());
    port.optional = true;
    return port;
  }
  if (proto.has_map_type()) return read_map(proto.map_type(), ValueKind::kMap);
  if (proto.has_sequence_type()) {
    const onnx::TypeProto& item = proto.sequence_type().elem_type();
    if (item.has_map_type()) return read_map(item.map_type(), ValueKind::kMaps);
    return {.kind = ValueKind::kSequence, .dtype = dtype_from_onnx(item.tensor_type().elem_type())};
  }
  const auto& tensor = proto.tensor_type();
  Port port{.dtype = dtype_from_onnx(tensor.elem_type())};
  if (!tensor.has_shape()) return port;
  Dims& dims = port.dims.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    dims.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? Dim(dim.dim_value()) : Dim(dim.dim_param()));
  }
  return port;
}

Port read_port(const onnx::ValueInfoProto& proto) {
  Port port = read_type(proto.type());
  port.name = proto.name();
  return port;
}

onnx::TypeProto write_type(const Port& port) {
  onnx::TypeProto whole;
  onnx::TypeProto* type = port.optional ? whole.mutable_optional_type()->mutable_elem_type() : &whole;
  if (port.kind == ValueKind::kSequence || port.kind == ValueKind::kMaps) {
    type = type->mutable_sequence_type()->mutable_elem_type();
  }
  if (port.kind == ValueKind::kMap || port.kind == ValueKind::kMaps) {
    type->mutable_map_type()->set_key_type(static_cast<int>(port.key_dtype));
    type = type->mutable_map_type()->mutable_value_type();
  }
  type->mutable_tensor_type()->set_elem_type(static_cast<int>(port.dtype));
  if (port.kind != ValueKind::kTensor || !port.dims) return whole;
  onnx::TensorShapeProto& shape = *type->mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *port.dims) {
    onnx::TensorShapeProto::Dimension& written = *shape.add_dim();
    if (dim.known()) written.set_dim_value(dim.size);
  }
  return whole;
}

onnx::TensorProto write_tensor(const Tensor& tensor) {
  onnx::TensorProto proto;
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) proto.add_string_data(text);
  } else {
    proto.set_raw_data(tensor.data<char>(), tensor.byte_size());
  }
  return proto;
}

}  // namespace kilter::engine
