#include "inputs/endpoints.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "kilter/input_analysis.h"
#include "tflite/model.h"

namespace kilter {
namespace {

bool may_be_quantized(const Port& port) {
  return port.kind == ValueKind::kTensor && (port.dtype == DType::kInt8 || port.dtype == DType::kUint8 ||
                                             port.dtype == DType::kInt16 || port.dtype == DType::kUint16);
}

Endpoint::Format format_of(const Path& file) {
  if (tflite::is_tflite_file(file)) return Endpoint::Format::kTflite;
  // An ONNX file starts with its version field.
  const bool is_onnx =
      InputFile(file).read(0, 1) == "\x08" || ascii_lower(file.extension().string()) == ".onnx";
  return is_onnx ? Endpoint::Format::kOnnx : Endpoint::Format::kOther;
}

template <class StepsOf>
void add_steps(const std::vector<Port>& ports, const std::vector<Port>& in_graph, const StepsOf& steps_of,
               std::vector<PortDetail>& details) {
  details.resize(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto found = std::ranges::find(in_graph, ports[i].name, &Port::name);
    if (!may_be_quantized(ports[i]) || found == in_graph.end()) continue;
    if (const std::optional<LinearSteps> steps = steps_of(found - in_graph.begin()))
      details[i].quantization = Quantization{{steps->scale}, {steps->zero_point}};
  }
}

}  // namespace

Endpoint endpoint_of(std::string id, const Path& file, Signature signature, PortDetails details) {
  Endpoint endpoint{std::move(id), file, format_of(file), std::move(signature), std::move(details)};
  const Signature& ports = endpoint.signature;
  if (endpoint.format != Endpoint::Format::kOnnx || (std::ranges::none_of(ports.inputs, may_be_quantized) &&
                                                     std::ranges::none_of(ports.outputs, may_be_quantized))) {
    return endpoint;
  }
  try {
    const InputAnalysis graph(file);
    add_steps(
        ports.inputs, graph.signature().inputs, [&](size_t index) { return graph.input_steps(index); },
        endpoint.details.inputs);
    add_steps(
        ports.outputs, graph.signature().outputs, [&](size_t index) { return graph.output_steps(index); },
        endpoint.details.outputs);
  } catch (const Error&) {
    return endpoint;  // its runtime has loaded it, and may know more of ONNX
  }
  return endpoint;
}

}  // namespace kilter
