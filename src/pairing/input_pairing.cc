#include "pairing/input_pairing.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "pairing/layouts.h"
#include "pairing/matching.h"
#include "pairing/quantize.h"

namespace kilter {
namespace {

bool can_stand_for(const Port& port, const Port& source) {
  return port.kind == source.kind && (port.dtype == DType::kString) == (source.dtype == DType::kString);
}

// A converter may keep a model's integers, and drop the note of what they stand for.
bool stores_alike(const InputPairing::Link& link) {
  return link.port.dtype == link.source_port.dtype &&
         (!link.quantization || !link.source_quantization || link.quantization == link.source_quantization);
}

Tensor converted(Tensor tensor, const InputPairing::Link& link) {
  if (tensor.dtype() == DType::kString) return link.axes.apply(tensor);
  if (stores_alike(link)) {
    if (!is_floating(tensor.dtype())) return link.axes.apply(tensor);
    if (link.source_quantization)
      return link.axes.apply(quantize(tensor, *link.source_quantization, link.port.dtype));
  }
  if (link.source_quantization && !is_floating(tensor.dtype()))
    tensor = dequantize(tensor, *link.source_quantization);
  tensor = link.axes.apply(tensor);
  return link.quantization ? quantize(tensor, *link.quantization, link.port.dtype) : tensor;
}

}  // namespace

InputPairing::InputPairing(const Endpoint& reference, const Endpoint& target, const PairRules& rules) {
  const Sides sides{reference, target, rules, "input"};
  const std::vector<Slot> sources = input_slots(reference);
  const std::vector<Slot> slots = input_slots(target);
  if (sources.size() != slots.size()) {
    mismatch_ = fmt::format("The reference takes {}, but the candidate takes {}.",
                            count_of(std::ssize(sources), "input"), slots.size());
    return;
  }
  const auto partners = match_slots(sides, sources, slots);
  std::vector<Link> links(slots.size());
  for (size_t index = 0; index < sources.size(); ++index) {
    const Slot& source = sources[index];
    const std::optional<size_t> partner = partners[index];
    if (!partner) {
      mismatch_ = fmt::format("The candidate has no input like the reference's {}.", source.describe());
      return;
    }
    Slot slot = slots[*partner];
    share_hidden_steps(sides, source, slot);
    std::optional<AxisMap> axes;
    if (can_stand_for(slot.port, source.port))
      axes = slot.port.kind == ValueKind::kTensor ? arrange(sides, source, slot) : AxisMap{};
    if (!axes) {
      mismatch_ = fmt::format("The reference takes {}, but the candidate takes {}.", source.describe(),
                              slot.describe());
      return;
    }
    links[*partner] = {
        slot.port, index, *axes, slot.detail.quantization, source.port, source.detail.quantization};
    if (auto line = line_for(sides, source, slot, *axes)) lines_.push_back(std::move(*line));
  }
  links_ = std::move(links);
}

Feed InputPairing::convert(const Feed& shared) const {
  if (!mismatch_.empty()) fail("{}", mismatch_);
  if (shared.size() != links_.size())
    fail("the model has {}, but the data has {}", count_of(std::ssize(links_), "input"), shared.size());
  Feed feed;
  for (const Link& link : links_) {
    Value& value = feed.emplace_back(shared[link.source]);
    if (value.kind != ValueKind::kTensor) continue;
    value.tensor = with_context([&] { return "the input " + quote(link.port.name); },
                                [&] { return converted(value.tensor, link); });
  }
  return feed;
}

}  // namespace kilter
