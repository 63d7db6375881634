#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

namespace kilter {

// One of RSMTool's transforms: curve(x + shift).
struct Transform {
  enum class Curve : uint8_t { kLine, kRoot, kLog, kReciprocal };

  std::string_view name = "raw";
  Curve curve = Curve::kLine;
  double shift = 0;

  double operator()(double value) const {
    switch (curve) {
      case Curve::kRoot: return std::sqrt(value + shift);
      case Curve::kLog: return std::log(value + shift);
      case Curve::kReciprocal: return 1 / (value + shift);
      default: return value;
    }
  }

  bool operator==(const Transform&) const = default;
};

inline constexpr auto kTransforms = std::to_array<Transform>({
    {"raw"},
    {"org"},
    {"sqrt", Transform::Curve::kRoot},
    {"log", Transform::Curve::kLog},
    {"inv", Transform::Curve::kReciprocal},
    {"addOneInv", Transform::Curve::kReciprocal, 1},
    {"addOneLn", Transform::Curve::kLog, 1},
});

// What RSMTool does first to a feature, which decides whether the row is scored at all.
struct FeatureRule {
  static constexpr double kClippedAt = 4;  // deviations from the mean

  Transform transform;
  double mean = 0;  // in training, before the transform
  double sd = 1;
  bool clips = true;

  double low() const { return clips ? mean - kClippedAt * sd : std::numeric_limits<double>::lowest(); }
  double high() const { return clips ? mean + kClippedAt * sd : std::numeric_limits<double>::max(); }

  bool excludes(double value) const {
    return !std::isfinite(value) || !std::isfinite(transform(std::fmin(std::fmax(value, low()), high())));
  }

  bool operator==(const FeatureRule&) const = default;
};

// A cell that held text: a NaN that can be told from the others.
inline constexpr uint64_t kTextCellBits = 0x7ff8'0000'0000'7e47;

using FeatureRules = std::vector<FeatureRule>;

}  // namespace kilter
