#include "pairing/classes.h"

#include <algorithm>

#include "base/elements.h"
#include "base/text.h"
#include "data/arrays.h"

namespace kilter {
namespace {

std::vector<std::string> texts_of(const Tensor& tensor) {
  std::vector<std::string> texts(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) texts[i] = element_text(tensor, i);
  return texts;
}

}  // namespace

int64_t width_of(const Tensor& tensor) { return tensor.rank() == 2 ? tensor.shape()[1] : tensor.rank() == 1; }

bool reorder_columns(Tensor& table, const Tensor& from, const Tensor& to) {
  const int64_t width = from.size();
  if (width == 0 || to.size() != width || table.rank() != 2 || width_of(table) != width) return false;
  const auto have = texts_of(from);
  const auto want = texts_of(to);
  if (have == want) return true;
  if (!std::ranges::is_permutation(have, want)) return false;
  Tensor ordered(table.dtype(), table.shape());
  for (int64_t column = 0; column < width; ++column) {
    const int64_t source = std::ranges::find(have, want[column]) - have.begin();
    for (int64_t at = 0; at < table.size(); at += width)
      copy_elements(table, at + source, ordered, at + column, 1);
  }
  table = ordered;
  return true;
}

Outputs outputs_of(const Endpoint& endpoint, const Answer& answer) {
  const std::vector<Slot> declared = output_slots(endpoint);
  Outputs outputs{.classes = answer.classes};
  for (size_t i = 0; i < answer.values.size(); ++i) {
    const std::string& name = answer.names.at(i);
    const auto found =
        std::ranges::find_if(declared, [&](const Slot& slot) { return slot.port.name == name; });
    Output& output =
        outputs.list.emplace_back(found == declared.end() ? Slot{{.name = name}} : *found, answer.values[i]);
    Value& value = output.value;
    Slot& slot = output.slot;
    if (value.kind == ValueKind::kMaps) {
      if (!reorder_columns(value.tensor, value.keys, outputs.classes)) outputs.classes = value.keys;
      value.kind = ValueKind::kTensor;
    }
    slot.port.kind = value.kind;
    if (value.kind != ValueKind::kTensor) continue;
    value.tensor = as_real(value.tensor);
    slot.port.dtype = value.tensor.dtype();
    slot.shape = value.tensor.shape();
    if (is_floating(slot.port.dtype)) slot.detail.quantization.reset();
    output.is_label = !slot.is_real() && width_of(value.tensor) == 1 &&
                      (slot.port.dtype == DType::kString || answer.classes.size() > 0 ||
                       ascii_lower(name).find("label") != std::string::npos);
  }
  return outputs;
}

void add_implied_label(Outputs& outputs, const Outputs& other) {
  if (outputs.list.size() != 1 || outputs.list[0].is_label ||
      std::ranges::count_if(other.list, &Output::is_label) != 1) {
    return;
  }
  const int64_t width = width_of(outputs.list[0].value.tensor);
  if (width == 0) return;
  const auto scores = to_vector<double>(outputs.list[0].value.tensor);
  const bool named = other.classes.size() == std::max<int64_t>(width, 2);
  Tensor labels(named ? other.classes.dtype() : DType::kInt64, {std::ssize(scores) / width});
  for (int64_t row = 0; row < labels.size(); ++row) {
    const double* first = &scores[row * width];
    const int64_t best = width == 1 ? *first > 0.5 : std::max_element(first, first + width) - first;
    if (named) {
      copy_elements(other.classes, best, labels, row, 1);
    } else {
      labels.data<int64_t>()[row] = best;
    }
  }
  const std::string& name = std::ranges::find_if(other.list, &Output::is_label)->slot.port.name;
  outputs.list.push_back(
      {{.port = {.name = name, .dtype = labels.dtype()}, .shape = labels.shape()}, {.tensor = labels}, true});
}

std::vector<double> flips_between(const Tensor& reference, const Tensor& candidate) {
  std::vector<double> flips(reference.size());
  if (reference.dtype() == DType::kString || candidate.dtype() == DType::kString) {
    std::ranges::transform(texts_of(reference), texts_of(candidate), flips.begin(), std::not_equal_to{});
  } else {
    std::ranges::transform(to_vector<int64_t>(reference), to_vector<int64_t>(candidate), flips.begin(),
                           std::not_equal_to{});
  }
  return flips;
}

}  // namespace kilter
