#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>

#include "engine/import/tensor_reader.h"
#include "engine/ir/attributes.h"
#include "kilter/value.h"

// Between ONNX's messages and the engine's types. Only this folder includes it.
namespace kilter::engine {

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

using Opsets = std::map<std::string, int>;  // by domain

// The default domain has two spellings.
inline std::string domain_of(const std::string& written) { return written == "ai.onnx" ? "" : written; }

Opsets read_opsets(const Repeated<onnx::OperatorSetIdProto>& imports);
Attributes read_attributes(const onnx::NodeProto& proto, TensorReader& tensors);

// The dtype is undefined for a kind of value that the engine lacks.
Port read_type(const onnx::TypeProto& proto);
Port read_port(const onnx::ValueInfoProto& proto);

// Symbols are left out.
onnx::TypeProto write_type(const Port& port);
onnx::TensorProto write_tensor(const Tensor& tensor);

}  // namespace kilter::engine
