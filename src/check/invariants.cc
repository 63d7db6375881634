#include "check/invariants.h"

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/text.h"

namespace kilter {
namespace {

Tensor shortened(const Tensor& tensor, size_t axis, int64_t length) {
  Shape shape = tensor.shape();
  const int64_t full = std::exchange(shape[axis], length);
  Tensor cut(tensor.dtype(), shape);
  const int64_t run = element_count({shape.begin() + static_cast<int64_t>(axis), shape.end()});
  for (int64_t at = 0; at < cut.size(); at += run) copy_elements(tensor, at / length * full, cut, at, run);
  return cut;
}

// Exporters call an axis that the user did not name "input_ids_1", "s21" or "unk__7".
bool says_nothing(const Port& input, const std::string& symbol) {
  return symbol.empty() || symbol.starts_with(input.name + "_") || symbol.starts_with("unk_") ||
         (symbol[0] == 's' && parse_integer(symbol.substr(1)));
}

// Where names do not tell, it is the second axis.
bool is_length(const Port& input, const Dims& dims, size_t axis, const Dim& length) {
  const Dim& dim = dims[axis];
  if (dim.known()) return false;
  if (!dim.symbol.empty() && dim == length) return true;
  return axis == 1 && says_nothing(input, dim.symbol) && input.name.find("decoder") == std::string::npos;
}

template <class Cut>
AnswerParts parts_of(const Answer& whole, const Answer& part, const Cut& cut) {
  const Answer empty{.classes = whole.classes, .implies_label = whole.implies_label};
  AnswerParts parts{empty, empty};
  for (size_t i = 0; i < whole.values.size(); ++i) {
    Value value = whole.values[i];
    const Value& small = part.values.at(i);
    if (value.kind != ValueKind::kTensor && value.kind != ValueKind::kMaps) continue;
    if (value.tensor.rank() != small.tensor.rank() || !cut(value.tensor, small.tensor.shape())) continue;
    if (value.tensor.shape() != small.tensor.shape()) continue;
    parts.whole.names.push_back(whole.names[i]);
    parts.whole.values.push_back(value);
    parts.part.values.push_back(small);
  }
  parts.part.names = parts.whole.names;
  return parts;
}

}  // namespace

bool has_separate_rows(const std::vector<Port>& inputs) {
  constexpr std::array kWordsForSteps = {"seq", "len", "time", "step", "token", "frame", "node"};
  return std::ranges::none_of(inputs, [&](const Port& input) {
    if (!input.dims || input.dims->empty() || input.dims->front().known()) return true;
    if (says_nothing(input, input.dims->front().symbol)) return false;
    const std::string name = ascii_lower(input.dims->front().symbol);
    const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
    return !has("batch") && std::ranges::any_of(kWordsForSteps, has);
  });
}

std::optional<size_t> find_padding_mask(const std::vector<Port>& inputs) {
  const auto mask = std::ranges::find_if(inputs, [](const Port& input) {
    const std::string name = ascii_lower(input.name);
    // In a "padding mask" the ones are the padding.
    return name.find("mask") != std::string::npos && name.find("pad") == std::string::npos && input.dims &&
           input.dims->size() == 2 && !input.dims->back().known();
  });
  if (mask == inputs.end() || inputs.size() < 2) return std::nullopt;
  for (const Port& input : inputs) {
    const Dims dims = input.dims.value_or(Dims{});
    for (size_t axis = 1; axis < dims.size(); ++axis) {
      if (!dims[axis].known() && !is_length(input, dims, axis, mask->dims->back())) return std::nullopt;
    }
  }
  return mask - inputs.begin();
}

Feed row_of(const Feed& rows, int64_t row) {
  Feed one;
  for (const Value& value : rows) one.push_back({.tensor = value.tensor.rows(row, row + 1)});
  return one;
}

std::optional<Feed> without_padding(const Feed& row, const std::vector<Port>& inputs, size_t mask) {
  if (row[mask].tensor.dtype() == DType::kString) return std::nullopt;
  const auto marks = to_vector<double>(row[mask].tensor);
  const auto padding = std::ranges::find_if(marks, [](double mark) { return mark != 1; });
  if (padding == marks.begin() || padding == marks.end()) return std::nullopt;
  if (std::any_of(padding, marks.end(), [](double mark) { return mark != 0; })) return std::nullopt;
  const Dim length = inputs[mask].dims.value_or(Dims{{}}).back();
  Feed bare = row;
  for (size_t i = 0; i < bare.size(); ++i) {
    const Dims dims = inputs[i].dims.value_or(Dims{});
    Tensor& tensor = bare[i].tensor;
    for (size_t axis = 1; axis < std::min(dims.size(), tensor.rank()); ++axis) {
      if (!is_length(inputs[i], dims, axis, length)) continue;
      if (tensor.shape()[axis] != std::ssize(marks)) return std::nullopt;
      tensor = shortened(tensor, axis, padding - marks.begin());
    }
  }
  return bare;
}

AnswerParts cut_to_row(const Answer& batch, int64_t rows, int64_t row, const Answer& alone) {
  return parts_of(batch, alone, [&](Tensor& tensor, const Shape& /*wanted*/) {
    if (tensor.rank() == 0 || tensor.shape()[0] != rows) return false;
    tensor = tensor.rows(row, row + 1);
    return true;
  });
}

AnswerParts cut_to_length(const Answer& padded, int64_t padded_length, const Answer& bare,
                          int64_t bare_length) {
  return parts_of(padded, bare, [&](Tensor& tensor, const Shape& wanted) {
    for (size_t axis = 1; axis < wanted.size(); ++axis) {
      if (tensor.shape()[axis] == padded_length && wanted[axis] == bare_length)
        tensor = shortened(tensor, axis, bare_length);
    }
    return true;
  });
}

}  // namespace kilter
