#include "ort/ort_api.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "base/elements.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "ort/message.h"

namespace kilter::ort {
namespace {

// The first version that tells the type inside an optional. Every later library serves it too.
constexpr uint32_t kApiVersion = 15;

// The API numbers types as ONNX does, but for these three, which it took in another order.
constexpr int kFirstReordered = 24;
constexpr std::array kReordered{DType::kUint2, DType::kInt2, DType::kFloat8E8M0};

// The library reads this when it starts.
void turn_telemetry_off() {
  [[maybe_unused]] static const int once = setenv("ORT_DISABLE_TELEMETRY", "1", 1);
}

ONNXTensorElementDataType element_type(DType dtype) {
  const auto* found = std::ranges::find(kReordered, dtype);
  return static_cast<ONNXTensorElementDataType>(
      found == kReordered.end() ? static_cast<int>(dtype) : kFirstReordered + (found - kReordered.begin()));
}

DType dtype_of(const OrtTensorTypeAndShapeInfo* info) {
  const auto number = static_cast<size_t>(get<ONNXTensorElementDataType>(api->GetTensorElementType, info));
  return number - kFirstReordered < kReordered.size() ? kReordered[number - kFirstReordered]
                                                      : dtype_from_onnx(static_cast<int64_t>(number));
}

Shape shape_of(const OrtTensorTypeAndShapeInfo* info) {
  Shape shape(get<size_t>(api->GetDimensionsCount, info));
  check(api->GetDimensions(info, shape.data(), shape.size()));
  return shape;
}

Port read_tensor_type(const OrtTensorTypeAndShapeInfo* info) {
  const Shape shape = shape_of(info);
  Port port{.dtype = dtype_of(info)};
  if (shape.empty()) return port;  // the API does not tell a scalar from an unknown rank
  std::vector<const char*> symbols(shape.size(), "");
  check(api->GetSymbolicDimensions(info, symbols.data(), symbols.size()));
  port.dims.emplace();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    port.dims->push_back(shape[axis] >= 0 ? Dim(shape[axis]) : Dim(std::string(symbols[axis])));
  }
  return port;
}

// The dtype is undefined for a kind of value that Kilter lacks.
Port read_type(const OrtTypeInfo* type) {
  const auto is_plain = [](const Port& port) { return port.kind == ValueKind::kTensor && !port.optional; };
  switch (get<ONNXType>(api->GetOnnxTypeFromTypeInfo, type)) {
    case ONNX_TYPE_TENSOR:
      return read_tensor_type(get<const OrtTensorTypeAndShapeInfo*>(api->CastTypeInfoToTensorInfo, type));
    case ONNX_TYPE_SEQUENCE: {
      const auto* sequence = get<const OrtSequenceTypeInfo*>(api->CastTypeInfoToSequenceTypeInfo, type);
      const Port item = read_type(make(api->ReleaseTypeInfo, api->GetSequenceElementType, sequence).get());
      if (item.kind == ValueKind::kMap)
        return {.kind = ValueKind::kMaps, .dtype = item.dtype, .key_dtype = item.key_dtype};
      return is_plain(item) ? Port{.kind = ValueKind::kSequence, .dtype = item.dtype} : Port();
    }
    case ONNX_TYPE_MAP: {
      const auto* map = get<const OrtMapTypeInfo*>(api->CastTypeInfoToMapTypeInfo, type);
      const Port item = read_type(make(api->ReleaseTypeInfo, api->GetMapValueType, map).get());
      const DType keys = dtype_from_onnx(get<ONNXTensorElementDataType>(api->GetMapKeyType, map));
      return is_plain(item) ? Port{.kind = ValueKind::kMap, .dtype = item.dtype, .key_dtype = keys} : Port();
    }
    case ONNX_TYPE_OPTIONAL: {
      const auto* optional = get<const OrtOptionalTypeInfo*>(api->CastTypeInfoToOptionalTypeInfo, type);
      Port port = read_type(make(api->ReleaseTypeInfo, api->GetOptionalContainedTypeInfo, optional).get());
      port.optional = true;
      return port;
    }
    default: return {};
  }
}

std::vector<Port> read_ports(const OrtSession* session, auto count_ports, auto name_port, auto type_port) {
  std::vector<Port> ports(get<size_t>(count_ports, session));
  for (size_t i = 0; i < ports.size(); ++i) {
    ports[i] = read_type(make(api->ReleaseTypeInfo, type_port, session, i).get());
    ports[i].name = take_text(get<char*>(name_port, session, i, allocator()));
    if (ports[i].dtype == DType::kUndefined)
      fail("{} is a kind of value that Kilter cannot hold", quote(ports[i].name));
  }
  return ports;
}

Owned<OrtValue> join(Values& parts, ONNXType kind) {
  if (parts.size() == 0) fail("ONNX Runtime's C API cannot be given an empty sequence");
  return make(api->ReleaseValue, api->CreateValue, parts.data(), parts.size(), kind);
}

Owned<OrtValue> make_map(const Tensor& keys, const Tensor& values) {
  Values parts(std::vector{keys, values.reshaped({values.size()})});
  return join(parts, ONNX_TYPE_MAP);
}

Owned<OrtValue> part_of(const OrtValue* whole, int64_t index) {
  return make(api->ReleaseValue, api->GetValue, whole, static_cast<int>(index), allocator());
}

Tensor copy_tensor(OrtValue* value) {
  const auto info = make(api->ReleaseTensorTypeAndShapeInfo, api->GetTensorTypeAndShape, value);
  Tensor tensor(dtype_of(info.get()), shape_of(info.get()));
  if (tensor.size() == 0) return tensor;
  if (tensor.dtype() != DType::kString) {
    std::memcpy(tensor.data(), get<void*>(api->GetTensorMutableData, value), tensor.byte_size());
    return tensor;
  }
  std::string joined(get<size_t>(api->GetStringTensorDataLength, value), '\0');
  std::vector<size_t> starts(tensor.size() + 1, joined.size());
  check(api->GetStringTensorContent(value, joined.data(), joined.size(), starts.data(), starts.size() - 1));
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    tensor.data<std::string>()[i] = joined.substr(starts[i], starts[i + 1] - starts[i]);
  }
  return tensor;
}

Value copy_maps(const OrtValue* sequence, const Port& port) {
  const auto rows = static_cast<int64_t>(get<size_t>(api->GetValueCount, sequence));
  Value maps{.kind = ValueKind::kMaps};
  maps.keys =
      rows == 0 ? Tensor(port.key_dtype, {0}) : copy_tensor(part_of(part_of(sequence, 0).get(), 0).get());
  const int64_t width = maps.keys.size();
  maps.tensor = Tensor(port.dtype, {rows, width});
  for (int64_t row = 0; row < rows; ++row) {
    const Tensor values = copy_tensor(part_of(part_of(sequence, row).get(), 1).get());
    if (values.size() != width) fail("the maps of an output have {} keys and {} keys", width, values.size());
    copy_elements(values, 0, maps.tensor, row * width, width);
  }
  return maps;
}

}  // namespace

const OrtApi* api = nullptr;

bool can_load(const char* name) {
  turn_telemetry_off();
  return dlopen(name, RTLD_NOW | RTLD_LOCAL) != nullptr;
}

std::string open_library(const Path& path) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  turn_telemetry_off();
  const OrtApiBase* (*get_base)() = SharedLibrary(path, "ONNX Runtime").symbol("OrtGetApiBase");
  std::string version = get_base()->GetVersionString();
  const OrtApi* found = get_base()->GetApi(kApiVersion);
  if (found == nullptr) fail("ONNX Runtime {} at {} is too old; upgrade it", version, path.string());
  if (api == nullptr) api = found;
  if (api != found) fail("this process already uses another ONNX Runtime than {}", path.string());
  return version;
}

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  fail("ONNX Runtime says: {}", tidy_message(api->GetErrorMessage(status)));
}

OrtAllocator* allocator() { return get<OrtAllocator*>(api->GetAllocatorWithDefaultOptions); }

std::string take_text(char* text) {
  std::string copy = text;
  check(api->AllocatorFree(allocator(), text));
  return copy;
}

Owned<OrtEnv> make_environment(OrtLoggingLevel level) {
  auto environment = make(api->ReleaseEnv, api->CreateEnv, level, "kilter");
  check(api->DisableTelemetryEvents(environment.get()));
  return environment;
}

std::vector<Port> read_inputs(const OrtSession* session) {
  return read_ports(session, api->SessionGetInputCount, api->SessionGetInputName,
                    api->SessionGetInputTypeInfo);
}

std::vector<Port> read_stored_inputs(const OrtSession* session) {
  return read_ports(session, api->SessionGetOverridableInitializerCount,
                    api->SessionGetOverridableInitializerName, api->SessionGetOverridableInitializerTypeInfo);
}

std::vector<Port> read_outputs(const OrtSession* session) {
  return read_ports(session, api->SessionGetOutputCount, api->SessionGetOutputName,
                    api->SessionGetOutputTypeInfo);
}

std::map<std::string, std::string> read_metadata(const OrtSession* session) {
  const auto metadata = make(api->ReleaseModelMetadata, api->SessionGetModelMetadata, session);
  char** keys = nullptr;
  const auto count =
      get<int64_t>(api->ModelMetadataGetCustomMetadataMapKeys, metadata.get(), allocator(), &keys);
  std::map<std::string, std::string> entries;
  for (int64_t i = 0; i < count; ++i) {
    const std::string key = take_text(keys[i]);
    auto* value =
        get<char*>(api->ModelMetadataLookupCustomMetadataMap, metadata.get(), allocator(), key.c_str());
    if (value != nullptr) entries[key] = take_text(value);
  }
  if (keys != nullptr) check(api->AllocatorFree(allocator(), static_cast<void*>(keys)));
  return entries;
}

Owned<OrtValue> to_ort(const Tensor& tensor) {
  const auto type = element_type(tensor.dtype());
  if (tensor.dtype() != DType::kString) {
    static const auto host =
        make(api->ReleaseMemoryInfo, api->CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault);
    return make(api->ReleaseValue, api->CreateTensorWithDataAsOrtValue, host.get(),
                const_cast<std::byte*>(tensor.data()), tensor.byte_size(), tensor.shape().data(),
                tensor.rank(), type);
  }
  auto value = make(api->ReleaseValue, api->CreateTensorAsOrtValue, allocator(), tensor.shape().data(),
                    tensor.rank(), type);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const std::string& text = tensor.data<std::string>()[i];
    std::ranges::copy(text,
                      get<char*>(api->GetResizedStringTensorElementBuffer, value.get(), i, text.size()));
  }
  return value;
}

Owned<OrtValue> to_ort(const Value& value) {
  if (value.kind == ValueKind::kTensor) return to_ort(value.tensor);
  if (value.kind == ValueKind::kMap) return make_map(value.keys, value.tensor);
  if (value.kind != ValueKind::kMaps) {
    Values items(value.items);
    return join(items, ONNX_TYPE_SEQUENCE);
  }
  const int64_t rows = value.tensor.rank() > 1 ? value.tensor.shape()[0] : 1;
  const Tensor table = value.tensor.reshaped({rows, value.keys.size()});
  Values maps(rows);
  for (int64_t row = 0; row < rows; ++row)
    maps.data()[row] = make_map(value.keys, table.rows(row, row + 1)).release();
  return join(maps, ONNX_TYPE_SEQUENCE);
}

Value copy_value(OrtValue* value, const Port& port) {
  if (value == nullptr || get<int>(api->HasValue, value) == 0) return {.kind = ValueKind::kNone};
  if (port.kind == ValueKind::kMaps) return copy_maps(value, port);
  Value copy{.kind = port.kind};
  if (port.kind == ValueKind::kTensor) {
    copy.tensor = copy_tensor(value);
  } else if (port.kind == ValueKind::kMap) {
    copy.keys = copy_tensor(part_of(value, 0).get());
    copy.tensor = copy_tensor(part_of(value, 1).get());
  } else {
    const auto count = static_cast<int64_t>(get<size_t>(api->GetValueCount, value));
    for (int64_t i = 0; i < count; ++i) copy.items.push_back(copy_tensor(part_of(value, i).get()));
  }
  return copy;
}

}  // namespace kilter::ort
