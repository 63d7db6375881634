#include <onnx/onnx_pb.h>
// It needs the definitions of the header above.
#include <onnx/onnx-data.pb.h>

#include "base/elements.h"
#include "engine/import/import.h"
#include "engine/import/tensor_reader.h"

namespace kilter::engine {
namespace {

template <class Proto>
Proto parse(std::string_view bytes, std::string_view what) {
  Proto proto;
  if (!proto.ParseFromString(bytes)) fail("it is not an ONNX {}, or it is cut short or damaged", what);
  return proto;
}

Value value_of(const onnx::TensorProto& proto) { return {.tensor = TensorReader().read(proto)}; }

Value value_of(const onnx::SequenceProto& proto) {
  if (proto.map_values_size() + proto.sequence_values_size() + proto.optional_values_size() > 0) {
    fail("only a sequence of tensors can be read");
  }
  Value value{.kind = ValueKind::kSequence};
  for (const auto& item : proto.tensor_values()) value.items.push_back(TensorReader().read(item));
  return value;
}

Value value_of(const onnx::MapProto& proto, const Port& port) {
  Value value{.kind = ValueKind::kMap};
  value.keys =
      port.key_dtype == DType::kString
          ? Tensor::of(std::vector<std::string>(proto.string_keys().begin(), proto.string_keys().end()))
          : Tensor::of(std::vector<int64_t>(proto.keys().begin(), proto.keys().end()));
  std::vector<Tensor> items = value_of(proto.values()).items;
  for (Tensor& item : items) item = item.reshaped({1});
  value.tensor = items.empty() ? Tensor(port.dtype, {0}) : stack_rows(items);
  return value;
}

Value value_of(const onnx::OptionalProto& proto) {
  if (proto.has_tensor_value()) return value_of(proto.tensor_value());
  if (proto.has_sequence_value()) return value_of(proto.sequence_value());
  return {.kind = ValueKind::kNone};
}

}  // namespace

Value import_value(std::string_view bytes, const Port& port) {
  if (port.optional) return value_of(parse<onnx::OptionalProto>(bytes, "optional"));
  if (port.kind == ValueKind::kMap) return value_of(parse<onnx::MapProto>(bytes, "map"), port);
  if (port.kind != ValueKind::kTensor) return value_of(parse<onnx::SequenceProto>(bytes, "sequence"));
  return value_of(parse<onnx::TensorProto>(bytes, "tensor"));
}

}  // namespace kilter::engine
