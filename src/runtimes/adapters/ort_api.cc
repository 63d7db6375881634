#include "runtimes/adapters/ort_api.h"

#include <cstdlib>
#include <cstring>

#include "base/elements.h"
#include "base/text.h"
#include "runtimes/worker/shared_library.h"

namespace kilter::ort {
namespace {

// The first version with the keys of a model's metadata. Every later library serves it too.
constexpr uint32_t kApiVersion = 3;

DType dtype_of(const OrtTensorTypeAndShapeInfo* info) {
  return dtype_from_onnx(get<ONNXTensorElementDataType>(api->GetTensorElementType, info));
}

Shape shape_of(const OrtTensorTypeAndShapeInfo* info) {
  Shape shape(get<size_t>(api->GetDimensionsCount, info));
  check(api->GetDimensions(info, shape.data(), shape.size()));
  return shape;
}

}  // namespace

const OrtApi* api = nullptr;

std::string open_library(const Path& path) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  const OrtApiBase* (*get_base)() = SharedLibrary(path, "ONNX Runtime").symbol("OrtGetApiBase");
  std::string version = get_base()->GetVersionString();
  api = get_base()->GetApi(kApiVersion);
  if (api == nullptr) fail("ONNX Runtime {} at {} is too old; upgrade it", version, path.string());
  return version;
}

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  fail("ONNX Runtime says: {}", printable(trim(api->GetErrorMessage(status))));
}

OrtAllocator* allocator() { return get<OrtAllocator*>(api->GetAllocatorWithDefaultOptions); }

std::string take_text(char* text) {
  std::string copy = text;
  check(api->AllocatorFree(allocator(), text));
  return copy;
}

Port read_port(std::string name, const OrtTypeInfo* type) {
  const auto tensor_info = [](const OrtTypeInfo* of) {
    return get<const OrtTensorTypeAndShapeInfo*>(api->CastTypeInfoToTensorInfo, of);
  };
  const auto kind = get<ONNXType>(api->GetOnnxTypeFromTypeInfo, type);
  if (kind == ONNX_TYPE_SEQUENCE) {
    const auto item = make(api->ReleaseTypeInfo, api->GetSequenceElementType,
                           get<const OrtSequenceTypeInfo*>(api->CastTypeInfoToSequenceTypeInfo, type));
    if (const auto* map = get<const OrtMapTypeInfo*>(api->CastTypeInfoToMapTypeInfo, item.get())) {
      const auto value = make(api->ReleaseTypeInfo, api->GetMapValueType, map);
      if (const auto* info = tensor_info(value.get()))
        return {std::move(name), ValueKind::kMaps, dtype_of(info)};
    }
  }
  if (kind != ONNX_TYPE_TENSOR)
    fail("{} is neither a tensor nor a sequence of maps, as Kilter needs", quote(name));

  const OrtTensorTypeAndShapeInfo* info = tensor_info(type);
  const Shape shape = shape_of(info);
  Port port{std::move(name), ValueKind::kTensor, dtype_of(info)};
  if (shape.empty()) return port;  // the API does not tell a scalar from an unknown rank
  std::vector<const char*> symbols(shape.size(), "");
  check(api->GetSymbolicDimensions(info, symbols.data(), symbols.size()));
  port.dims.emplace();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    port.dims->push_back(shape[axis] >= 0 ? Dim(shape[axis]) : Dim(std::string(symbols[axis])));
  }
  return port;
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
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  if (tensor.dtype() != DType::kString) {
    static const auto host =
        make(api->ReleaseMemoryInfo, api->CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault);
    return make(api->ReleaseValue, api->CreateTensorWithDataAsOrtValue, host.get(),
                const_cast<std::byte*>(tensor.data()), tensor.byte_size(), tensor.shape().data(),
                tensor.rank(), type);
  }
  auto value = make(api->ReleaseValue, api->CreateTensorAsOrtValue, allocator(), tensor.shape().data(),
                    tensor.rank(), type);
  std::vector<const char*> texts;
  for (const std::string& text : tensor.values<std::string>()) texts.push_back(text.c_str());
  check(api->FillStringTensor(value.get(), texts.data(), texts.size()));
  return value;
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

Value copy_maps(const OrtValue* sequence, DType dtype) {
  const auto part = [](const OrtValue* whole, int64_t index) {
    return make(api->ReleaseValue, api->GetValue, whole, static_cast<int>(index), allocator());
  };
  const auto rows = static_cast<int64_t>(get<size_t>(api->GetValueCount, sequence));
  Value maps{.kind = ValueKind::kMaps};
  maps.keys = rows == 0 ? Tensor(DType::kInt64, {0}) : copy_tensor(part(part(sequence, 0).get(), 0).get());
  const int64_t width = maps.keys.size();
  maps.tensor = Tensor(dtype, {rows, width});
  for (int64_t row = 0; row < rows; ++row) {
    const Tensor values = copy_tensor(part(part(sequence, row).get(), 1).get());
    if (values.size() != width) fail("the maps of an output have {} keys and {} keys", width, values.size());
    copy_elements(values, 0, maps.tensor, row * width, width);
  }
  return maps;
}

}  // namespace kilter::ort
