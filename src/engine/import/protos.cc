#include "engine/import/protos.h"

#include <bit>
#include <cstring>

#include "base/memory.h"
#include "base/text.h"

namespace kilter::engine {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

// Each entry of a typed field holds `width` bytes of the tensor, in its low end.
template <class Field>
std::string low_bytes(const Field& field, size_t width) {
  std::string bytes(field.size() * width, '\0');
  for (int i = 0; i < field.size(); ++i) std::memcpy(&bytes[i * width], &field[i], width);
  return bytes;
}

std::string typed_bytes(const onnx::TensorProto& proto, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
    case DType::kComplex64: return low_bytes(proto.float_data(), 4);
    case DType::kFloat64:
    case DType::kComplex128: return low_bytes(proto.double_data(), 8);
    case DType::kInt64: return low_bytes(proto.int64_data(), 8);
    case DType::kUint32:
    case DType::kUint64: return low_bytes(proto.uint64_data(), bits_of(dtype) / 8);
    default: return low_bytes(proto.int32_data(), ceil_div(bits_of(dtype), 8));
  }
}

template <class T, class Field>
std::vector<T> list_of(const Field& field) {
  return {field.begin(), field.end()};
}

Attributes::Item read_item(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT: return proto.i();
    case onnx::AttributeProto::FLOAT: return proto.f();
    case onnx::AttributeProto::STRING: return proto.s();
    case onnx::AttributeProto::TENSOR: return read_tensor(proto.t());
    case onnx::AttributeProto::INTS: return list_of<int64_t>(proto.ints());
    case onnx::AttributeProto::FLOATS: return list_of<float>(proto.floats());
    case onnx::AttributeProto::STRINGS: return list_of<std::string>(proto.strings());
    default: return {};
  }
}

}  // namespace

Tensor read_tensor(const onnx::TensorProto& proto) {
  const DType dtype = dtype_from_onnx(proto.data_type());
  const Shape shape = list_of<int64_t>(proto.dims());
  if (dtype == DType::kUndefined) fail("the tensor {} has no type", quote(proto.name()));
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    fail("the tensor {} is stored in another file, which the engine cannot read; use @ort",
         quote(proto.name()));
  }
  // Sizes are compared before anything is allocated, as the shape alone may ask for terabytes.
  const auto require = [&](size_t found, size_t needed, std::string_view unit) {
    if (found == needed) return;
    fail("the tensor {} holds {} {}, but its shape {} needs {}", quote(proto.name()), found, unit,
         to_string(shape), needed);
  };
  if (dtype == DType::kString) {
    require(proto.string_data_size(), element_count(shape), "strings");
    return Tensor::of(shape, list_of<std::string>(proto.string_data()));
  }
  const std::string typed = proto.has_raw_data() ? "" : typed_bytes(proto, dtype);
  const std::string& bytes = proto.has_raw_data() ? proto.raw_data() : typed;
  require(bytes.size(), byte_count(dtype, shape), "bytes");
  Tensor tensor = Tensor::view(dtype, shape, bytes.data()).clone();
  if (dtype == DType::kBool) {
    for (uint8_t& byte : tensor.values<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

Attributes read_attributes(const onnx::NodeProto& proto) {
  Attributes attributes;
  for (const auto& attribute : proto.attribute()) attributes.set(attribute.name(), read_item(attribute));
  return attributes;
}

Port read_port(const onnx::ValueInfoProto& proto) {
  Port port{.name = proto.name()};
  if (const auto& element = proto.type().sequence_type().elem_type(); element.has_map_type()) {
    port.kind = ValueKind::kMaps;
    port.dtype = dtype_from_onnx(element.map_type().value_type().tensor_type().elem_type());
    return port;
  }
  const auto& tensor = proto.type().tensor_type();
  port.dtype = dtype_from_onnx(tensor.elem_type());
  if (!tensor.has_shape()) return port;
  Dims& dims = port.dims.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    dims.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? Dim(dim.dim_value()) : Dim(dim.dim_param()));
  }
  return port;
}

}  // namespace kilter::engine
