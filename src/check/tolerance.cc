#include "check/tolerance.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

// Of the finite values.
double root_mean_square(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  if (largest == 0) return 0;
  double sum = 0;
  double count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    sum += (value / largest) * (value / largest);
    ++count;
  }
  return largest * std::sqrt(sum / count);
}

// The step that 8 bits would need for these values and zero.
double nominal_step(const std::vector<double>& values) {
  double low = 0;
  double high = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return high / 255 - low / 255;
}

Tolerance in_steps(double step) {
  return {.rtol = 0,
          .atol = kDefaultSteps * step,
          .arithmetic = Arithmetic::kQuantised,
          .step = step,
          .steps = kDefaultSteps};
}

Tolerance default_for(const OutputPair& pair, const Narrowing& narrowing, bool plain) {
  const double step = std::max(pair.step, narrowing.step);
  if (pair.step > 0) return in_steps(step);
  if (!is_floating(pair.reference_dtype) && !is_floating(pair.candidate_dtype)) {
    return {.rtol = 0, .atol = 0, .arithmetic = Arithmetic::kExact};
  }
  const Arithmetic arithmetic = std::max(
      {narrowing.arithmetic, arithmetic_of(pair.reference_dtype), arithmetic_of(pair.candidate_dtype)});
  if (arithmetic == Arithmetic::kQuantised) return in_steps(step > 0 ? step : nominal_step(pair.reference));
  if (arithmetic == Arithmetic::kFloat32 && plain) return {};
  // The two narrow types get ten times their epsilon.
  const double share = arithmetic == Arithmetic::kBfloat16  ? 8e-2
                       : arithmetic == Arithmetic::kFloat16 ? 1e-2
                                                            : 1e-4;
  return {.rtol = share,
          .atol = share * root_mean_square(pair.reference),
          .arithmetic = arithmetic,
          .rms_share = share};
}

}  // namespace

bool agrees(double reference, double candidate, const Tolerance& tolerance) {
  if (std::isnan(reference)) return std::isnan(candidate);
  if (std::isinf(reference) || std::isinf(candidate)) return reference == candidate;
  return std::abs(candidate - reference) <= tolerance.atol + tolerance.rtol * std::abs(reference);
}

Tolerances::Flag::Flag(std::string flag_name, const std::vector<std::string>& settings)
    : name(std::move(flag_name)) {
  for (const std::string& setting : settings) {
    const size_t equals = setting.rfind('=');
    const std::optional<double> value = parse_double(setting.substr(equals + 1));
    if (!value || !std::isfinite(*value) || *value < 0) {
      fail("{} must be a number of 0 or more, or OUTPUT=NUMBER, not {}", name, quote(setting));
    }
    if (equals == std::string::npos) {
      all = value;
    } else {
      by_output[setting.substr(0, equals)] = *value;
    }
  }
}

// The items of a sequence are NAME/0, NAME/1, ...
std::optional<double> Tolerances::Flag::named(const OutputPair& pair) const {
  for (const std::string& output :
       {pair.name, pair.candidate_name, pair.name.substr(0, pair.name.rfind('/'))}) {
    if (const auto found = by_output.find(output); found != by_output.end()) return found->second;
  }
  return std::nullopt;
}

Tolerances::Tolerances(const ToleranceSettings& settings)
    : rtol_("--rtol", settings.rtol),
      atol_("--atol", settings.atol),
      steps_("--steps", settings.steps),
      plain_(settings.plain) {}

void Tolerances::require_known(const std::vector<std::string>& outputs) const {
  for (const Flag* flag : {&rtol_, &atol_, &steps_}) {
    for (const auto& [name, value] : flag->by_output) {
      if (std::ranges::count(outputs, name) > 0) continue;
      fail("{}: no target has an output named {}; they have {}", flag->name, quote(name),
           quote_some(outputs));
    }
  }
}

Tolerance Tolerances::of(const OutputPair& pair, const Narrowing& narrowing, bool is_network) const {
  const bool is_text = pair.reference_dtype == DType::kString || pair.candidate_dtype == DType::kString;
  if (is_text || pair.is_label)
    return {.rtol = 0, .atol = 0, .arithmetic = Arithmetic::kExact, .is_text = is_text};
  Tolerance tolerance = default_for(pair, is_network ? narrowing : Narrowing{}, plain_ || !is_network);
  if (const auto rtol = rtol_.named(pair) ? rtol_.named(pair) : rtol_.all) tolerance.rtol = *rtol;

  std::optional<double> steps = steps_.named(pair);
  std::optional<double> atol = atol_.named(pair);
  if (!steps && !atol) {
    steps = steps_.all;
    atol = atol_.all;
  }
  if (steps && tolerance.arithmetic == Arithmetic::kQuantised) {
    tolerance.steps = *steps;
    tolerance.atol = *steps * tolerance.step;
    tolerance.is_default = false;
  } else if (atol) {
    tolerance.steps = tolerance.rms_share = 0;
    tolerance.atol = *atol;
    tolerance.is_default = false;
  }
  return tolerance;
}

Tolerance Tolerances::plain() const {
  const Tolerance usual;
  return {.rtol = rtol_.all.value_or(usual.rtol), .atol = atol_.all.value_or(usual.atol)};
}

}  // namespace kilter
