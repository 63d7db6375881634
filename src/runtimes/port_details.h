#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/quantization.h"

namespace kilter {

// What some formats say of an input or output, beyond its Port.
struct PortDetail {
  // A .tflite tensor's own name, where the Port has its name in the signature. Otherwise empty.
  std::string other_name;
  // A Runner takes and gives the stored integers. Like any other input, it casts, and never quantises.
  std::optional<Quantization> quantization;
};

// One for each input and output of a Signature, in its order.
struct PortDetails {
  std::vector<PortDetail> inputs;
  std::vector<PortDetail> outputs;
};

}  // namespace kilter
