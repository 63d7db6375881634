// Linear models and support vector machines.
#include <cmath>

#include "engine/ops/activations.h"
#include "engine/ops/op_def.h"
#include "engine/ops/row_scorer.h"

namespace kilter::engine {
namespace {

using Row = std::span<const double>;
using Scores = std::span<double>;

std::vector<float> read_floats(const Attributes& attributes, std::string_view name, size_t count) {
  const std::span<const float> values = attributes.list<float>(name);
  if (values.size() != count) fail("its {} must have {} values, but has {}", name, count, values.size());
  return {values.begin(), values.end()};
}

size_t position_of_max(Scores scores) { return std::ranges::max_element(scores) - scores.begin(); }

// One weighted sum of the features for each score.
class LinearModel final : public RowScorer {
 public:
  // `intercepts` has one for each sum, or one for all.
  LinearModel(const Attributes& attributes, int64_t sums, std::vector<float> intercepts, Tensor classes = {})
      : RowScorer(attributes),
        weights_(attributes.get<std::vector<float>>("coefficients")),
        intercepts_(std::move(intercepts)),
        one_sum_for_two_(sums == 1 && classes.size() == 2) {
    feature_count_ = width_of("coefficients", weights_.size(), sums);
    score_count_ = one_sum_for_two_ ? 2 : sums;
    classes_ = std::move(classes);
  }

 private:
  size_t score(Row row, Scores scores, Scores /*work*/) const override {
    if (one_sum_for_two_) {
      scores[1] = dot_with_row(row, weights_, 0) + intercepts_[0];
      const bool is_margin = transform_ != PostTransform::kNone && transform_ != PostTransform::kProbit;
      scores[0] = (is_margin ? 0 : 1) - scores[1];
      return scores[1] > 0 ? 1 : 0;
    }
    for (size_t i = 0; i < scores.size(); ++i) {
      scores[i] = dot_with_row(row, weights_, i) + intercepts_[intercepts_.size() == 1 ? 0 : i];
    }
    return position_of_max(scores);
  }

  std::vector<float> weights_;
  std::vector<float> intercepts_;
  bool one_sum_for_two_;
};

std::vector<float> read_intercepts(const Attributes& attributes, int64_t sums) {
  if (attributes.list<float>("intercepts").empty()) return {0};
  return read_floats(attributes, "intercepts", sums);
}

std::shared_ptr<const Op> make_linear_regressor(const Attributes& attributes, int /*opset*/) {
  const auto targets = attributes.get<int64_t>("targets", 1);
  return std::make_shared<LinearModel>(attributes, targets, read_intercepts(attributes, targets));
}

std::shared_ptr<const Op> make_linear_classifier(const Attributes& attributes, int /*opset*/) {
  const Tensor classes = read_class_labels(attributes);
  if (classes.size() == 1) unsupported("it has only one class");
  const int64_t sums =
      classes.size() == 2 && attributes.list<float>("intercepts").size() == 1 ? 1 : classes.size();
  return std::make_shared<LinearModel>(attributes, sums, read_intercepts(attributes, sums), classes);
}

class SupportVectors {
 public:
  SupportVectors(const Attributes& attributes, int64_t count)
      : kernel_(attributes.choice<Kernel>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})),
        vectors_(attributes.get<std::vector<float>>("support_vectors")),
        width_(width_of("support_vectors", vectors_.size(), count)) {
    if (attributes.list<float>("kernel_params").empty()) return;
    const std::vector<float> parameters = read_floats(attributes, "kernel_params", 3);
    gamma_ = parameters[0];
    shift_ = parameters[1];
    degree_ = parameters[2];
  }

  size_t width() const { return width_; }
  size_t count() const { return vectors_.size() / width_; }

  double similarity(Row row, size_t vector) const {
    if (kernel_ == Kernel::kRadial) {
      double distance = 0;
      for (size_t i = 0; i < width_; ++i) {
        const double difference = row[i] - vectors_[vector * width_ + i];
        distance += difference * difference;
      }
      return std::exp(-gamma_ * distance);
    }
    const double dot = dot_with_row(row, vectors_, vector);
    if (kernel_ == Kernel::kLinear) return dot;
    return kernel_ == Kernel::kSigmoid ? std::tanh(gamma_ * dot + shift_)
                                       : std::pow(gamma_ * dot + shift_, degree_);
  }

 private:
  enum class Kernel : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };

  Kernel kernel_;
  std::vector<float> vectors_;
  size_t width_;
  double gamma_ = 0;
  double shift_ = 0;
  double degree_ = 0;
};

class SvmRegressor final : public RowScorer {
 public:
  explicit SvmRegressor(const Attributes& attributes)
      : RowScorer(attributes),
        weights_(attributes.get<std::vector<float>>("coefficients")),
        intercept_(read_floats(attributes, "rho", 1)[0]),
        one_class_(attributes.flag("one_class")) {
    if (const auto count = attributes.get<int64_t>("n_supports", 0); count != 0) {
      weights_ = read_floats(attributes, "coefficients", vectors_.emplace(attributes, count).count());
    }
    feature_count_ = vectors_ ? vectors_->width() : weights_.size();
    score_count_ = 1;
  }

 private:
  size_t score(Row row, Scores scores, Scores /*work*/) const override {
    double sum = intercept_;
    for (size_t i = 0; i < weights_.size(); ++i)
      sum += weights_[i] * (vectors_ ? vectors_->similarity(row, i) : row[i]);
    const double side = sum > 0 ? 1 : -1;
    scores[0] = one_class_ ? side : sum;
    return 0;
  }

  std::optional<SupportVectors> vectors_;  // without them, the weights are the features'
  std::vector<float> weights_;
  double intercept_;
  bool one_class_;
};

// Turns the chances that each class beats each other into class probabilities p, by Wu, Lin and Weng's
// second method: minimise p'Qp with p summing to 1. LIBSVM stops well short of the minimum, so agreeing
// with it takes its start, its order of steps and its threshold.
void couple_pairs(Row q, Scores p, Scores slopes) {
  const size_t classes = p.size();
  const auto dot = [](Row a, Row b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); };
  const double threshold = 0.005 / static_cast<double>(classes);
  std::ranges::fill(p, 1 / static_cast<double>(classes));
  for (size_t sweep = 0; sweep < std::max<size_t>(100, classes); ++sweep) {
    for (size_t i = 0; i < classes; ++i) slopes[i] = dot(q.subspan(i * classes, classes), p);
    const double value = dot(p, slopes);
    if (std::ranges::all_of(slopes, [&](double slope) { return std::abs(slope - value) < threshold; }))
      return;
    for (size_t i = 0; i < classes; ++i) {
      const Row q_row = q.subspan(i * classes, classes);
      const double step = (dot(p, slopes) - slopes[i]) / q_row[i];
      p[i] += step;
      for (size_t j = 0; j < classes; ++j) {
        p[j] /= 1 + step;
        slopes[j] = (slopes[j] + step * q_row[j]) / (1 + step);
      }
    }
  }
}

// One machine for each pair of classes. The label is the class that wins most pairs.
class SvmClassifier final : public RowScorer {
 public:
  // Class i has the vectors from starts[i] to starts[i + 1].
  SvmClassifier(const Attributes& attributes, Tensor classes, std::vector<int64_t> starts)
      : RowScorer(attributes), vectors_(attributes, starts.back()), starts_(std::move(starts)) {
    classes_ = std::move(classes);
    const size_t count = classes_.size();
    const size_t pairs = count * (count - 1) / 2;
    weights_ = read_floats(attributes, "coefficients", (count - 1) * vectors_.count());
    intercepts_ = read_floats(attributes, "rho", pairs);
    feature_count_ = vectors_.width();
    score_count_ = std::max<size_t>(pairs, 2);
    work_count_ = vectors_.count() + count;
    if (attributes.list<float>("prob_a").empty()) return;
    platt_slopes_ = read_floats(attributes, "prob_a", pairs);
    platt_shifts_ = read_floats(attributes, "prob_b", pairs);
    score_count_ = count;
    work_count_ += count * count;
  }

 private:
  size_t score(Row row, Scores scores, Scores work) const override {
    const size_t count = classes_.size();
    const Scores similarities = work.first(vectors_.count());
    const Scores wins = work.subspan(similarities.size(), count);
    const Scores q = work.subspan(similarities.size() + count);
    std::ranges::fill(work, 0);
    for (size_t i = 0; i < similarities.size(); ++i) similarities[i] = vectors_.similarity(row, i);
    size_t pair = 0;
    for (size_t a = 0; a < count; ++a) {
      for (size_t b = a + 1; b < count; ++b, ++pair) {
        const double margin = pull(similarities, a, b - 1) + pull(similarities, b, a) + intercepts_[pair];
        ++wins[margin > 0 ? a : b];
        if (q.empty()) {
          scores[pair] = margin;
          continue;
        }
        const double a_wins =
            std::clamp(sigmoid(-(margin * platt_slopes_[pair] + platt_shifts_[pair])), 1e-7, 1 - 1e-7);
        q[a * count + a] += (1 - a_wins) * (1 - a_wins);
        q[b * count + b] += a_wins * a_wins;
        q[a * count + b] = q[b * count + a] = -a_wins * (1 - a_wins);
      }
    }
    const size_t winner = position_of_max(wins);
    if (!q.empty()) {
      couple_pairs(q, scores, wins);
    } else if (count == 2) {
      scores[1] = scores[0];
      scores[0] = -scores[1];
    }
    return winner;
  }

  // What one class's vectors add to a margin. Its rivals are numbered without itself.
  double pull(Row similarities, size_t owner, size_t rival) const {
    const float* weights = weights_.data() + rival * similarities.size();
    return std::inner_product(weights + starts_[owner], weights + starts_[owner + 1],
                              similarities.begin() + starts_[owner], 0.0);
  }

  SupportVectors vectors_;
  std::vector<int64_t> starts_;
  std::vector<float> weights_;
  std::vector<float> intercepts_;
  std::vector<float> platt_slopes_;
  std::vector<float> platt_shifts_;
};

std::shared_ptr<const Op> make_svm_classifier(const Attributes& attributes, int /*opset*/) {
  const Tensor classes = read_class_labels(attributes);
  if (classes.size() == 1) unsupported("it has only one class");
  std::vector<int64_t> starts{0};
  for (const int64_t count : attributes.list<int64_t>("vectors_per_class")) {
    if (count < 0) fail("its vectors_per_class hold the negative count {}", count);
    starts.push_back((Dim(starts.back()) + count).size);
  }
  if (starts.back() == 0) {
    const std::span<const float> rho = attributes.list<float>("rho");
    if (rho.empty()) fail("the attribute rho is missing");
    return std::make_shared<LinearModel>(attributes, classes.size(), std::vector<float>(1, rho[0]), classes);
  }
  if (std::ssize(starts) != classes.size() + 1) {
    fail("it has {} classes, but {} vectors_per_class", classes.size(), starts.size() - 1);
  }
  return std::make_shared<SvmClassifier>(attributes, classes, std::move(starts));
}

}  // namespace

std::vector<OpDef> ml_predictors_ops() {
  return {
      {.name = "LinearRegressor", .make = make_linear_regressor, .domain = kMlDomain},
      {.name = "LinearClassifier",
       .make = make_linear_classifier,
       .outputs = 2,
       .required_outputs = 2,
       .domain = kMlDomain},
      {.name = "SVMRegressor", .make = make_op<SvmRegressor>, .domain = kMlDomain},
      {.name = "SVMClassifier",
       .make = make_svm_classifier,
       .outputs = 2,
       .required_outputs = 2,
       .domain = kMlDomain},
  };
}

}  // namespace kilter::engine
