#include "engine/ops/scores.h"

#include <array>
#include <cmath>
#include <numbers>

#include "base/floats.h"
#include "base/text.h"
#include "engine/ops/activations.h"

namespace kilter::engine {
namespace {

// The normal distribution's quantile, by Newton's method on the log of its lower tail. That is
// concave, so the steps approach the root from the left without overshooting.
double probit(double p) {
  if (!(p >= 0 && p <= 1)) return kNan;
  if (p > 0.5) return -probit(1 - p);
  if (p < std::numeric_limits<double>::min()) return -kInfinity;
  double x = -std::sqrt(-2 * std::log(2 * p));
  for (int step = 0; step < 8; ++step) {
    const double tail = std::erfc(-x / std::numbers::sqrt2) / 2;
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    x -= std::log(tail / p) * tail / density;
  }
  return x;
}

// A softmax over the scores that are not zero. ONNX's reference draws that line at 1e-7.
void softmax_zero(std::span<double> scores) {
  const auto counts = [](double score) { return !(std::abs(score) <= 1e-7); };
  if (std::ranges::none_of(scores, counts)) return;
  for (double& score : scores) score = counts(score) ? score : -kInfinity;
  softmax(scores.data(), scores.data(), std::ssize(scores), 1);
}

}  // namespace

PostTransform post_transform_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("the post_transform {} is unknown", quote(name));
  return static_cast<PostTransform>(found - kNames.begin());
}

void apply(PostTransform transform, std::span<double> scores) {
  switch (transform) {
    case PostTransform::kNone: break;
    case PostTransform::kSoftmax: softmax(scores.data(), scores.data(), std::ssize(scores), 1); break;
    case PostTransform::kLogistic: std::ranges::transform(scores, scores.begin(), sigmoid<double>); break;
    case PostTransform::kSoftmaxZero: softmax_zero(scores); break;
    case PostTransform::kProbit: std::ranges::transform(scores, scores.begin(), probit); break;
  }
}

Tensor read_class_labels(const Attributes& attributes) {
  const auto texts = attributes.get<std::vector<std::string>>("classlabels_strings", {});
  // Linear models and support vector machines spell the name in their own way.
  const auto numbers = attributes.get<std::vector<int64_t>>(
      attributes.has("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s", {});
  if (texts.empty() == numbers.empty()) fail("it needs class labels, as either strings or integers");
  return texts.empty() ? Tensor::of(numbers) : Tensor::of(texts);
}

Dims as_matrix(const Dims& dims) {
  if (dims.size() == 1) return {1, dims[0]};
  if (dims.size() != 2) fail("it takes rows of features, not a tensor of shape {}", to_string(dims));
  return dims;
}

}  // namespace kilter::engine
