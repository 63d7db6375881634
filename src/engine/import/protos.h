#pragma once

#include <onnx/onnx_pb.h>

#include "engine/ir/attributes.h"
#include "kilter/value.h"

// From ONNX's messages to the engine's types. Only this folder includes it.
namespace kilter::engine {

Tensor read_tensor(const onnx::TensorProto& proto);
Attributes read_attributes(const onnx::NodeProto& proto);

// The dtype is undefined for a kind of value that the engine lacks.
Port read_port(const onnx::ValueInfoProto& proto);

}  // namespace kilter::engine
