#include "pairing/slot.h"

#include <fmt/format.h>

#include "base/text.h"

namespace kilter {
namespace {

std::vector<Slot> slots_of(const std::vector<Port>& ports, const std::vector<PortDetail>& details) {
  std::vector<Slot> slots(ports.size());
  for (size_t i = 0; i < ports.size(); ++i)
    slots[i] = {ports[i], i < details.size() ? details[i] : PortDetail{}};
  return slots;
}

std::string storage_of(const Slot& slot) {
  const auto& quantization = slot.detail.quantization;
  const std::string_view type = name_of(slot.port.dtype);
  if (!quantization) return std::string(type);
  if (quantization->per_channel()) return fmt::format("{} (a scale for each channel)", type);
  return fmt::format("{} (scale {:.4g}, zero point {})", type, quantization->scales[0],
                     quantization->zero_points[0]);
}

}  // namespace

std::string Slot::describe() const {
  Port shown = port;
  shown.dims = dims();
  return fmt::format("{} {}", quote(port.name), type_of(shown));
}

std::vector<Slot> input_slots(const Endpoint& endpoint) {
  return slots_of(endpoint.signature.inputs, endpoint.details.inputs);
}

std::vector<Slot> output_slots(const Endpoint& endpoint) {
  return slots_of(endpoint.signature.outputs, endpoint.details.outputs);
}

bool same_file(const Path& one, const Path& other) {
  std::error_code ignored;
  return !one.empty() && (one == other || std::filesystem::equivalent(one, other, ignored));
}

void share_hidden_steps(const Sides& sides, const Slot& reference, Slot& candidate) {
  if (sides.reference.format == Endpoint::Format::kOnnx &&
      sides.candidate.format == Endpoint::Format::kOnnx && reference.port.dtype == candidate.port.dtype) {
    candidate.detail.quantization = reference.detail.quantization;
  }
}

std::optional<std::string> line_for(const Sides& sides, const Slot& reference, const Slot& candidate,
                                    const AxisMap& axes) {
  std::string changes;
  if (const std::string moved = axes.describe(); !moved.empty()) changes += ", " + moved;
  if (reference.detail.quantization || candidate.detail.quantization) {
    const std::string ours = storage_of(reference);
    const std::string theirs = storage_of(candidate);
    changes += ours == theirs ? ", both " + ours : fmt::format(", {} against {}", ours, theirs);
  }
  const bool renamed = reference.port.name != candidate.port.name;
  if (!renamed && changes.empty()) return std::nullopt;
  return fmt::format("{} {}{}{}", sides.noun, quote(reference.port.name),
                     renamed ? " = " + quote(candidate.port.name) : "", changes);
}

}  // namespace kilter
