#pragma once

#include "base/file.h"
#include "result/result.h"
#include "runtimes/port_details.h"

namespace kilter {

// By its content, or by its name if the content is not ONNX, so that a damaged one is called so.
bool is_meant_as_tflite(const Path& file);

// Needs no runtime.
TfliteRecord describe_tflite(const Path& file);

std::vector<PortRecord> records_of(const std::vector<Port>& ports, const std::vector<PortDetail>& details);

}  // namespace kilter
