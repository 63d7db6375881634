#include "runtimes/tflite_ports.h"

namespace kilter {

Declared ports_of(const tflite::Model& model, const tflite::Entry& entry) {
  const auto add = [&](const std::vector<tflite::Binding>& bindings, std::vector<Port>& ports,
                       std::vector<PortDetail>& details) {
    for (const tflite::Binding& binding : bindings) {
      const tflite::TensorInfo& tensor = model.tensor(entry, binding);
      ports.push_back({.name = binding.name, .dtype = tensor.dtype, .dims = tensor.dims});
      details.push_back({tensor.name == binding.name ? "" : tensor.name, tensor.quantization});
    }
  };
  Declared declared;
  add(entry.inputs, declared.signature.inputs, declared.details.inputs);
  add(entry.outputs, declared.signature.outputs, declared.details.outputs);
  return declared;
}

}  // namespace kilter
