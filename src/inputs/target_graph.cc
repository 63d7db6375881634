#include "inputs/target_graph.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "inputs/tflite_uses.h"
#include "pairing/quantize.h"

namespace kilter {
namespace {

using Link = InputPairing::Link;
using Role = InputUse::Role;

std::optional<int> tensor_of(const tflite::Entry& entry, const Link& link) {
  const auto found = std::ranges::find(entry.inputs, link.port.name, &tflite::Binding::name);
  return found == entry.inputs.end() ? std::nullopt : std::optional(found->tensor);
}

// The entry whose tensors have the names that the target's ports have.
const tflite::Entry& entry_of(const tflite::Model& model, const Endpoint& endpoint) {
  const auto is_in_use = [&](const tflite::Entry& entry) {
    const auto& details = endpoint.details.inputs;
    const auto is_named = [&](const tflite::Binding& binding, const PortDetail& detail) {
      return model.tensor(entry, binding).name ==
             (detail.other_name.empty() ? binding.name : detail.other_name);
    };
    return std::ranges::equal(entry.inputs, endpoint.signature.inputs, {}, &tflite::Binding::name,
                              &Port::name) &&
           std::ranges::equal(entry.inputs, details, is_named);
  };
  const auto found = std::ranges::find_if(model.entries, is_in_use);
  return found == model.entries.end() || is_in_use(model.entry()) ? model.entry() : *found;
}

// The real values that every channel can hold, in place of needs that were in stored units.
void use_real_range(const Link& link, InputUse& use) {
  const bool is_stored_as_is = !link.source_quantization && link.port.dtype == link.source_port.dtype;
  if (!link.quantization || is_stored_as_is) return;
  const Quantization& quantization = *link.quantization;
  const auto [least, most] = limits_of(link.port.dtype);
  use = {.role = use.role == Role::kMask ? use.role : Role::kData,
         .hides_ones = use.hides_ones,
         .weighed = use.weighed};
  for (size_t channel = 0; channel < quantization.scales.size(); ++channel) {
    const double scale = quantization.scales[channel];
    const auto zero_point = static_cast<double>(quantization.zero_points[channel]);
    if (scale == 0) continue;
    use.require(Role::kData, scale * (least - zero_point), scale * (most - zero_point),
                fmt::format("the range of its {} steps", name_of(link.port.dtype)));
    if (!quantization.per_channel()) use.step = scale;
  }
}

void merge(const InputUse& other, const std::string& owner, InputUse& use) {
  const InputUse before = use;
  const Role role = use.role == Role::kData ? other.role : use.role;
  const bool was_bounded = !use.reason.empty();
  use.require(other.role, other.low, other.high, other.reason);
  use.role = role;
  if (before.role == Role::kData) use.hides_ones = other.hides_ones;
  if (was_bounded && (use.low != before.low || use.high != before.high))
    use.reason = fmt::format("{} in {}", other.reason, owner);
  use.step = std::max(use.step, other.step);
  if (use.values.empty()) use.values = other.values;
  if (use.choices.size() == 0) use.choices = other.choices;
  if (!use.cache_axis) use.cache_axis = other.cache_axis;
  use.sizes.insert(other.sizes.begin(), other.sizes.end());
  for (const auto flag : {&InputUse::whole, &InputUse::distinct, &InputUse::numeric_text,
                          &InputUse::added_to_scores, &InputUse::weighed, &InputUse::unclear}) {
    use.*flag = use.*flag || other.*flag;
  }
}

}  // namespace

TargetGraph::TargetGraph(const Endpoint& endpoint, const InputPairing& pairing, size_t index)
    : index_(index),
      name_(printable(endpoint.file.filename().string())),
      links_(pairing.links()),
      fixed_uses_(links_.size()) {
  std::ranges::sort(links_, {}, &Link::source);
  try {
    if (endpoint.format == Endpoint::Format::kOnnx) {
      for (const Port& port : onnx_.emplace(endpoint.file).signature().inputs) {
        const auto found =
            std::ranges::find_if(links_, [&](const Link& link) { return link.port.name == port.name; });
        if (found != links_.end() && port.kind == ValueKind::kSequence)
          found->port.dims = onnx_->item_dims(port.name);
        sources_.push_back(found == links_.end() ? std::nullopt : std::optional(found->source));
      }
    } else if (endpoint.format == Endpoint::Format::kTflite) {
      const tflite::Model model = tflite::read_model(endpoint.file);
      const tflite::Entry& entry = entry_of(model, endpoint);
      const tflite::Subgraph& graph = model.subgraphs[entry.subgraph];
      convolves_ = std::ranges::any_of(graph.operators,
                                       [](const tflite::Operator& op) { return op.type.ends_with("_2D"); });
      for (const Link& link : links_) {
        if (const std::optional<int> tensor = tensor_of(entry, link))
          fixed_uses_[link.source] = use_in(graph, *tensor);
      }
    }
  } catch (const Error& error) {
    why_unread_ = error.what();
    std::ranges::fill(fixed_uses_, InputUse{.unclear = true});
  }
}

std::vector<Tensor> TargetGraph::own_inputs(const std::vector<Tensor>& shared) const {
  std::vector<Tensor> inputs(sources_.size());
  for (size_t i = 0; i < inputs.size() && !shared.empty(); ++i) {
    if (!sources_[i]) continue;
    const Link& link = links_[*sources_[i]];
    const Tensor& tensor = shared[link.source];
    if (link.port.kind != ValueKind::kTensor) continue;
    Shape shape = link.axes.apply(tensor.shape());
    // A model with a fixed batch is fed in pieces.
    const Dims dims = link.port.dims.value_or(Dims{});
    const bool is_cut =
        !dims.empty() && dims.size() == shape.size() && dims[0].known() && dims[0].size != shape[0];
    if (is_cut) shape[0] = dims[0].size;
    inputs[i] = tensor.data() == nullptr || is_cut ? Tensor::view(link.port.dtype, shape, nullptr)
                                                   : link.axes.apply(tensor);
  }
  return inputs;
}

std::vector<InputUse> TargetGraph::uses(const std::vector<Shape>& shapes) const {
  std::vector<InputUse> uses = fixed_uses_;
  if (onnx_) {
    std::vector<Tensor> hollow(shapes.size());
    std::ranges::transform(shapes, hollow.begin(),
                           [](const Shape& shape) { return Tensor::view(DType::kBool, shape, nullptr); });
    const std::vector<InputUse> own = onnx_->uses(own_inputs(hollow));
    for (size_t i = 0; i < own.size(); ++i) {
      if (sources_[i]) uses[*sources_[i]] = own[i];
    }
  }
  for (const Link& link : links_) {
    InputUse& use = uses[link.source];
    use_real_range(link, use);
    if (link.axes.changes_nothing()) continue;
    use.cache_axis.reset();
    for (const auto& [axis, size] : std::exchange(use.sizes, {})) {
      if (axis < link.axes.sources.size() && link.axes.sources[axis] != AxisMap::kNew)
        use.sizes[link.axes.sources[axis]] = size;
    }
  }
  return uses;
}

std::optional<InputAnalysis::Refusal> TargetGraph::refusal(const std::vector<Tensor>& inputs) const {
  return onnx_ ? onnx_->refusal(own_inputs(inputs)) : std::nullopt;
}

std::vector<InputUse> common_uses(const std::vector<TargetGraph>& graphs, const std::vector<Shape>& shapes) {
  std::vector<InputUse> uses = graphs.at(0).uses(shapes);
  for (size_t index = 1; index < graphs.size(); ++index) {
    const std::vector<InputUse> others = graphs[index].uses(shapes);
    for (size_t input = 0; input < uses.size(); ++input)
      merge(others[input], graphs[index].name(), uses[input]);
  }
  return uses;
}

}  // namespace kilter
