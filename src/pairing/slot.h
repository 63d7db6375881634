#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pairing/axis_map.h"
#include "pairing/rules.h"

namespace kilter {

// An input or an output, with all that pairing may go by.
struct Slot {
  // Floats, or integers that stand for them.
  bool is_real() const { return is_floating(port.dtype) || detail.quantization; }

  std::optional<Dims> dims() const { return shape ? Dims(shape->begin(), shape->end()) : port.dims; }

  // "'x' float32[1, 3]"
  std::string describe() const;

  Port port;
  PortDetail detail;
  std::optional<Shape> shape;  // of an output, once there is one
};

std::vector<Slot> input_slots(const Endpoint& endpoint);
std::vector<Slot> output_slots(const Endpoint& endpoint);

bool same_file(const Path& one, const Path& other);

// The inputs, or the outputs, of two endpoints.
struct Sides {
  const Endpoint& reference;
  const Endpoint& candidate;
  const PairRules& rules;
  std::string_view noun;  // "input" or "output"
};

// The steps of an ONNX model's integers are inside its graph, where no caller reads them. If two such models
// differ in them, that is a difference and nothing to convert.
void share_hidden_steps(const Sides& sides, const Slot& reference, Slot& candidate);

// "input x = x:0, NCHW to NHWC, ...", or nothing if the two are alike.
std::optional<std::string> line_for(const Sides& sides, const Slot& reference, const Slot& candidate,
                                    const AxisMap& axes);

}  // namespace kilter
