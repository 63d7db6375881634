#include "explain/hints.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/elements.h"
#include "base/numbers.h"
#include "base/text.h"
#include "explain/distance.h"

namespace kilter::explain {
namespace {

// ImageNet's, for red, green and blue.
constexpr std::array kMeans{0.485, 0.456, 0.406};
constexpr std::array kDeviations{0.229, 0.224, 0.225};

struct Change {
  std::string text;
  std::function<Tensor(const Tensor&)> apply;
};

// The shape stays: the elements are put in the order that the other layout has.
Tensor relaid(const Tensor& tensor, bool to_channels_last) {
  const Shape& shape = tensor.shape();
  const int64_t item = tensor.size() / shape[0];
  const int64_t rows = to_channels_last ? shape[1] : item / shape.back();
  const int64_t columns = item / rows;
  Tensor moved(tensor.dtype(), shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t within = i % item;
    copy_elements(tensor, i, moved, i - within + within % columns * rows + within / columns, 1);
  }
  return moved;
}

std::vector<Change> layouts(const Tensor& tensor) {
  if (tensor.rank() < 3 || tensor.size() == 0) return {};
  return {{"transposed from channels first to channels last (NCHW to NHWC)",
           [](const Tensor& x) { return relaid(x, true); }},
          {"transposed from channels last to channels first (NHWC to NCHW)",
           [](const Tensor& x) { return relaid(x, false); }}};
}

// compute(values, i) gives element i of the result.
template <class Compute>
Tensor mapped(const Tensor& tensor, const Compute& compute) {
  const std::vector<double> values = to_vector<double>(tensor);
  Tensor result(DType::kFloat64, tensor.shape());
  for (int64_t i = 0; i < tensor.size(); ++i) result.data<double>()[i] = compute(values, i);
  return cast_to(result, tensor.dtype());
}

// The strides of the axes that may hold three colours.
std::vector<int64_t> colour_strides(const Shape& shape) {
  std::vector<int64_t> strides;
  if (shape.size() < 3) return strides;
  if (shape[shape.size() - 3] == 3) strides.push_back(shape[shape.size() - 2] * shape.back());
  if (shape.back() == 3) strides.push_back(1);
  return strides;
}

std::vector<Change> channel_orders(const Tensor& tensor) {
  std::vector<Change> changes;
  for (const int64_t stride : colour_strides(tensor.shape())) {
    changes.push_back({"with its channels reversed (RGB against BGR)", [stride](const Tensor& x) {
                         return mapped(x, [&](const auto& values, int64_t i) {
                           return values[i + (2 - 2 * (i / stride % 3)) * stride];
                         });
                       }});
  }
  return changes;
}

std::vector<Change> scales(const Tensor& tensor) {
  struct Scale {
    const char* text;
    double factor;
    double offset;
  };
  constexpr std::array<Scale, 6> kScales{{{"multiplied by 255 (0..1 to 0..255)", 255, 0},
                                          {"divided by 255 (0..255 to 0..1)", 1.0 / 255, 0},
                                          {"scaled from 0..1 to -1..1", 2, -1},
                                          {"scaled from -1..1 to 0..1", 0.5, 0.5},
                                          {"scaled from 0..255 to -1..1", 1 / 127.5, -1},
                                          {"scaled from -1..1 to 0..255", 127.5, 127.5}}};
  std::vector<Change> changes;
  if (!is_floating(tensor.dtype())) return changes;
  for (const Scale& scale : kScales) {
    changes.push_back({scale.text, [scale](const Tensor& x) {
                         return mapped(x, [&](const auto& values, int64_t i) {
                           return values[i] * scale.factor + scale.offset;
                         });
                       }});
  }
  for (const int64_t stride : colour_strides(tensor.shape())) {
    for (const bool undo : {false, true}) {
      changes.push_back(
          {fmt::format("{} ImageNet's normalisation", undo ? "without" : "with"), [=](const Tensor& x) {
             return mapped(x, [&](const auto& values, int64_t i) {
               const int64_t colour = i / stride % 3;
               return undo ? values[i] * kDeviations[colour] + kMeans[colour]
                           : (values[i] - kMeans[colour]) / kDeviations[colour];
             });
           }});
    }
  }
  return changes;
}

// Single changes first, so that the simplest account wins.
std::vector<Change> input_changes(const Tensor& tensor) {
  const std::vector<Change> orders = channel_orders(tensor);
  const std::vector<Change> ranges = scales(tensor);
  std::vector<Change> changes = layouts(tensor);
  changes.insert(changes.end(), orders.begin(), orders.end());
  changes.insert(changes.end(), ranges.begin(), ranges.end());
  for (const Change& order : orders) {
    for (const Change& range : ranges) {
      changes.push_back({order.text + " and " + range.text,
                         [order, range](const Tensor& x) { return order.apply(range.apply(x)); }});
    }
  }
  return changes;
}

Tensor softmax(const Tensor& tensor) {
  Tensor result = cast_to(tensor, DType::kFloat64).clone();
  const int64_t width = tensor.rank() == 0 ? 1 : tensor.shape().back();
  for (int64_t first = 0; first < result.size(); first += width) {
    const std::span<double> row = result.values<double>().subspan(first, width);
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (double& value : row) sum += value = std::exp(value - largest);
    for (double& value : row) value /= sum;
  }
  return result;
}

Tensor sigmoid(const Tensor& tensor) {
  return mapped(cast_to(tensor, DType::kFloat64),
                [](const auto& values, int64_t i) { return 1 / (1 + std::exp(-values[i])); });
}

class HintSearch {
 public:
  HintSearch(const Mismatch& mismatch, const Deadline& deadline)
      : mismatch_(mismatch), deadline_(deadline), failing_(mismatch.outputs.at(mismatch.failing)) {}

  std::optional<std::string> find() const {
    std::optional<std::string> hint = about_outputs();
    if (!hint && mismatch_.run_candidate) hint = about_swapped_inputs();
    if (!hint && mismatch_.run_candidate) hint = about_one_input();
    return hint;
  }

 private:
  static bool fits(const ComparedOutput& output, const Tensor& found) {
    return agrees(output.expected, found, output.rtol, output.atol);
  }

  // Empty if it fits as it is.
  std::optional<std::string> layout_that_fits(const Tensor& found) const {
    if (fits(failing_, found)) return "";
    if (found.size() != failing_.expected.size()) return std::nullopt;
    for (const Change& layout : layouts(found)) {
      if (fits(failing_, layout.apply(found).reshaped(failing_.expected.shape()))) return layout.text;
    }
    return std::nullopt;
  }

  std::optional<std::string> about_outputs() const {
    const std::string name = quote(failing_.candidate_name);
    for (const ComparedOutput& other : mismatch_.outputs) {
      if (&other == &failing_ || !fits(failing_, other.found) || fits(other, other.found)) continue;
      return fmt::format("the outputs may be swapped: the candidate's {} agrees with the reference's {}",
                         quote(other.candidate_name), quote(failing_.reference_name));
    }
    if (const std::optional<std::string> layout = layout_that_fits(failing_.found);
        layout && !layout->empty()) {
      return fmt::format("they agree if the candidate's output {} is {}", name, *layout);
    }
    if (!is_real_number(failing_.found.dtype()) || !is_real_number(failing_.expected.dtype()))
      return std::nullopt;
    for (const Change& last : {Change{"softmax", softmax}, Change{"sigmoid", sigmoid}}) {
      if (fits(failing_, last.apply(failing_.found))) {
        return fmt::format("the candidate may lack a final {}: with one, its {} agrees", last.text, name);
      }
      // The tolerance was made for the scores, which are larger than probabilities.
      const Tensor expected = last.apply(failing_.expected);
      const double shrink = std::min(root_mean_square(expected) / root_mean_square(failing_.expected), 1.0);
      if (agrees(expected, failing_.found, failing_.rtol, failing_.atol * shrink)) {
        return fmt::format("the reference may lack a final {}: with one, its {} agrees", last.text,
                           quote(failing_.reference_name));
      }
    }
    return std::nullopt;
  }

  // Nothing if the candidate refuses the feed, or if it spoils an output that agreed.
  std::optional<Tensor> answer_to(const Feed& feed) const {
    deadline_.seconds_left();
    std::vector<Tensor> found;
    try {
      found = mismatch_.run_candidate(feed);
    } catch (const Error&) {
      return std::nullopt;
    }
    if (found.size() != mismatch_.outputs.size()) return std::nullopt;
    for (size_t i = 0; i < found.size(); ++i) {
      const ComparedOutput& output = mismatch_.outputs[i];
      if (fits(output, output.found) && !fits(output, found[i])) return std::nullopt;
    }
    return found[mismatch_.failing];
  }

  bool is_numeric(size_t input) const {
    const Value& value = mismatch_.reference.feed[input];
    return value.kind == ValueKind::kTensor && is_real_number(value.tensor.dtype()) &&
           value.tensor.size() > 0;
  }

  std::optional<std::string> about_swapped_inputs() const {
    constexpr int kMostTries = 64;
    const Side& side = mismatch_.reference;
    int tries = 0;
    for (size_t i = 0; i < side.feed.size(); ++i) {
      for (size_t j = i + 1; j < side.feed.size(); ++j) {
        const Tensor& first = side.feed[i].tensor;
        const Tensor& second = side.feed[j].tensor;
        if (!is_numeric(i) || !is_numeric(j) || first.shape() != second.shape() || ++tries > kMostTries)
          continue;
        Feed feed = side.feed;
        feed[i].tensor = cast_to(second, first.dtype());
        feed[j].tensor = cast_to(first, second.dtype());
        if (const std::optional<Tensor> found = answer_to(feed); found && fits(failing_, *found)) {
          return fmt::format("they agree if the candidate's inputs {} and {} are swapped",
                             quote(side.input_names.at(i)), quote(side.input_names.at(j)));
        }
      }
    }
    return std::nullopt;
  }

  std::optional<std::string> about_one_input() const {
    constexpr size_t kMostInputs = 4;
    const Side& side = mismatch_.reference;
    for (size_t i = 0; i < std::min(side.feed.size(), kMostInputs); ++i) {
      if (!is_numeric(i)) continue;
      for (const Change& change : input_changes(side.feed[i].tensor)) {
        Feed feed = side.feed;
        feed[i].tensor = change.apply(feed[i].tensor);
        const std::optional<Tensor> found = answer_to(feed);
        const std::optional<std::string> layout = found ? layout_that_fits(*found) : std::nullopt;
        if (!layout) continue;
        return fmt::format("they agree if the candidate gets {} {}{}", quote(side.input_names.at(i)),
                           change.text, layout->empty() ? "" : ", and its output is " + *layout);
      }
    }
    return std::nullopt;
  }

  const Mismatch& mismatch_;
  const Deadline& deadline_;
  const ComparedOutput& failing_;
};

}  // namespace

std::optional<std::string> find_hint(const Mismatch& mismatch, const Deadline& deadline) {
  return HintSearch(mismatch, deadline).find();
}

}  // namespace kilter::explain
