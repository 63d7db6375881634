#include "check/pairing.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/text.h"
#include "data/arrays.h"

namespace kilter {
namespace {

struct Output {
  std::string name;
  Tensor tensor;
};

// An answer with its maps as tensors, and its labels apart from its scores.
struct Side {
  std::vector<Output> scores;
  std::vector<Output> labels;
  Tensor classes;
};

int64_t width_of(const Tensor& tensor) { return tensor.rank() == 2 ? tensor.shape()[1] : tensor.rank() == 1; }

std::vector<std::string> texts_of(const Tensor& tensor) {
  std::vector<std::string> texts(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) texts[i] = element_text(tensor, i);
  return texts;
}

// Puts columns that stand for the classes `from` in the order of `to`, if those are the same classes.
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

// Of a sequence, a map or an empty optional. Their number is compared too, as extra outputs are not.
void add_parts(const std::string& name, const Value& value, std::vector<Output>& outputs) {
  const std::vector<NamedTensor> parts = arrays_of({.name = name}, value);
  for (const NamedTensor& part : parts) outputs.push_back({part.name, as_real(part.tensor)});
  outputs.push_back({name + " (number of parts)", Tensor::of<int64_t>({}, {std::ssize(parts)})});
}

Side side_of(const Answer& answer) {
  Side side{.classes = answer.classes};
  for (size_t i = 0; i < answer.values.size(); ++i) {
    const Value& value = answer.values[i];
    if (value.kind != ValueKind::kTensor && value.kind != ValueKind::kMaps) {
      add_parts(answer.names.at(i), value, side.scores);
      continue;
    }
    Output output{answer.names.at(i), as_real(value.tensor)};
    if (value.kind == ValueKind::kMaps && !reorder_columns(output.tensor, value.keys, side.classes)) {
      side.classes = value.keys;
    }
    const DType dtype = output.tensor.dtype();
    const bool is_label = !is_floating(dtype) && width_of(output.tensor) == 1 &&
                          (dtype == DType::kString || answer.classes.size() > 0 ||
                           ascii_lower(output.name).find("label") != std::string::npos);
    (is_label ? side.labels : side.scores).push_back(output);
  }
  return side;
}

// Labels the likeliest class as `other` would.
void add_implied_label(Side& side, const Side& other) {
  if (!side.labels.empty() || other.labels.size() != 1 || side.scores.size() != 1) return;
  const int64_t width = width_of(side.scores[0].tensor);
  if (width == 0) return;
  const auto scores = to_vector<double>(side.scores[0].tensor);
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
  side.labels.push_back({other.labels[0].name, labels});
}

std::vector<std::string> names_of(const std::vector<const Output*>& outputs) {
  std::vector<std::string> names(outputs.size());
  std::ranges::transform(outputs, names.begin(), &Output::name);
  return names;
}

std::vector<const Output*> without_namesake(const std::vector<Output>& outputs,
                                            const std::vector<Output>& others) {
  std::vector<const Output*> left;
  for (const Output& output : outputs) {
    if (std::ranges::count(others, output.name, &Output::name) == 0) left.push_back(&output);
  }
  return left;
}

const Output* partner_of(const Output& output, const std::vector<Output>& own,
                         const std::vector<Output>& others) {
  const auto namesake = std::ranges::find(others, output.name, &Output::name);
  if (namesake != others.end()) return &*namesake;
  const auto own_left = without_namesake(own, others);
  const auto others_left = without_namesake(others, own);
  if (others_left.empty()) return nullptr;
  if (own_left.size() > 1 || others_left.size() > 1) {
    fail(
        "cannot tell which of the outputs {} stands for the reference's {}; give matching outputs the same "
        "name",
        quote_some(names_of(others_left)), quote_some(names_of(own_left)));
  }
  return others_left[0];
}

Shape without_trailing_ones(Shape shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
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

class Pairer {
 public:
  explicit Pairer(const Tolerance& tolerance) : tolerance_(tolerance) {}

  void pair_all(const std::vector<Output>& references, const std::vector<Output>& candidates, bool labels) {
    for (const Output& reference : references) {
      if (const Output* candidate = partner_of(reference, references, candidates)) {
        pair(reference, *candidate, labels);
      } else {
        report(fmt::format("The candidate has no output to set beside the reference's {}.",
                           quote(reference.name)));
      }
    }
  }

  Pairing finish() {
    // With no scores to excuse them, labels decide.
    if (std::ranges::all_of(pairing_.pairs, &OutputPair::is_label)) {
      for (OutputPair& pair : pairing_.pairs) pair.is_label = false;
    }
    return std::move(pairing_);
  }

 private:
  void pair(const Output& reference, const Output& candidate, bool labels) {
    Tensor expected = reference.tensor;
    Tensor found = candidate.tensor;
    if (is_floating(expected.dtype()) && is_floating(found.dtype())) {
      if (width_of(expected) == 1 && width_of(found) == 2) found = second_class(candidate, "candidate");
      if (width_of(expected) == 2 && width_of(found) == 1) expected = second_class(reference, "reference");
    }
    if (without_trailing_ones(expected.shape()) != without_trailing_ones(found.shape())) {
      report(fmt::format("The reference's {} has the shape {}, but the candidate's {} has {}.",
                         quote(reference.name), to_string(reference.tensor.shape()), quote(candidate.name),
                         to_string(candidate.tensor.shape())));
    } else if (labels || expected.dtype() == DType::kString || found.dtype() == DType::kString) {
      pairing_.pairs.push_back(
          {reference.name, labels, std::vector<double>(expected.size()), flips_between(expected, found)});
    } else {
      pairing_.pairs.push_back(
          {reference.name, false, to_vector<double>(expected), to_vector<double>(found)});
    }
  }

  // The last of two columns, which says it all only if the first is its complement.
  Tensor second_class(const Output& output, std::string_view owner) {
    const auto both = to_vector<double>(output.tensor);
    const Tolerance rounded{tolerance_.rtol, tolerance_.atol + 2.0 * std::numeric_limits<float>::epsilon()};
    std::vector<double> last(both.size() / 2);
    for (size_t row = 0; row < last.size(); ++row) {
      last[row] = both[2 * row + 1];
      if (agrees(1 - last[row], both[2 * row], rounded) || !pairing_.mismatch.empty()) continue;
      report(
          fmt::format("The {}'s {} has two columns where the other model has one, and the first is not the "
                      "complement of the second: {:.6g} beside {:.6g}.",
                      owner, quote(output.name), both[2 * row], last[row]));
    }
    return Tensor::of(last);
  }

  void report(std::string mismatch) {
    if (pairing_.mismatch.empty()) pairing_.mismatch = std::move(mismatch);
  }

  Tolerance tolerance_;
  Pairing pairing_;
};

}  // namespace

bool agrees(double reference, double candidate, const Tolerance& tolerance) {
  if (std::isnan(reference)) return std::isnan(candidate);
  if (std::isinf(reference) || std::isinf(candidate)) return reference == candidate;
  return std::abs(candidate - reference) <= tolerance.atol + tolerance.rtol * std::abs(reference);
}

Pairing pair_outputs(const Answer& reference, const Answer& candidate, const Tolerance& tolerance) {
  Side expected = side_of(reference);
  Side found = side_of(candidate);
  if (reference.implies_label) add_implied_label(expected, found);
  if (candidate.implies_label) add_implied_label(found, expected);
  for (Output& output : found.scores) reorder_columns(output.tensor, found.classes, expected.classes);

  Pairer pairer(tolerance);
  pairer.pair_all(expected.scores, found.scores, false);
  pairer.pair_all(expected.labels, found.labels, true);
  return pairer.finish();
}

}  // namespace kilter
