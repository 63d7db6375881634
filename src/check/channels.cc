#include "check/channels.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/floats.h"
#include "check/tolerance.h"

namespace kilter {
namespace {

constexpr int64_t kMostChannels = 1 << 16;
constexpr size_t kMostListed = 128;

}  // namespace

void ChannelTally::add(const OutputPair& pair, const Tolerance& tolerance, int64_t rows) {
  const Shape& shape = pair.shape;
  if (shape.empty() || pair.reference.empty() || element_count(shape) != std::ssize(pair.reference)) return;
  usual_axis_ = pair.channel_axis.value_or(shape.size() >= 4 ? 1 : shape.size() - 1);
  step_ = std::max(step_, tolerance.step);
  int64_t stride = element_count(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    stride /= size;
    const bool is_wanted = size > 1 && size <= kMostChannels && (axis > 0 || size != rows);
    std::vector<Sums>& channels = axes_.try_emplace(axis, is_wanted ? size : 0).first->second;
    if (std::ssize(channels) != size) channels.clear();
    for (size_t at = 0; !channels.empty() && at < pair.reference.size();) {
      for (Sums& sums : channels) {
        for (const size_t end = at + stride; at < end; ++at) {
          const double reference = pair.reference[at];
          const double candidate = pair.candidate[at];
          const bool is_above = !agrees(reference, candidate, tolerance);
          sums.values_above += is_above;
          ++sums.values;
          const double error = std::abs(candidate - reference);
          if (!std::isfinite(error)) {
            if (is_above) sums.max_abs = kInfinity;
            continue;
          }
          const double value = std::max(std::abs(reference), std::abs(candidate));
          sums.max_abs = std::max(sums.max_abs, error);
          sums.peak = std::max(sums.peak, value);
          sums.squared_error += error * error;
          sums.squared_value += value * value;
        }
      }
    }
  }
}

// A tolerance in steps says nothing of a channel that is no larger than itself. Where such channels stand
// far below all the others, two tensors of different sizes share one scale. Probabilities are left out:
// they are all of one kind, however small some are.
std::vector<int64_t> ChannelTally::ruined(const std::vector<Sums>& channels) const {
  constexpr double kLeastGap = 16;
  constexpr double kLeastShareLost = 0.1;
  constexpr double kDeadShare = 1e-6;  // of the largest value: a channel below it holds only rounding
  const double blind = kDefaultSteps * step_;
  double largest_small = 0;
  double least_large = kInfinity;
  double largest = 0;
  for (const Sums& sums : channels) {
    largest = std::max(largest, sums.peak);
    if (sums.peak <= blind) largest_small = std::max(largest_small, sums.peak);
    if (sums.peak > blind) least_large = std::min(least_large, sums.peak);
  }
  std::vector<int64_t> indices;
  if (step_ == 0 || largest <= std::max(blind, 1 + step_) || least_large < kLeastGap * largest_small)
    return indices;
  for (size_t i = 0; i < channels.size(); ++i) {
    const Sums& sums = channels[i];
    if (sums.peak < kDeadShare * largest) continue;
    if (sums.peak <= blind && std::sqrt(sums.squared_error) > kLeastShareLost * std::sqrt(sums.squared_value))
      indices.push_back(static_cast<int64_t>(i));
  }
  return indices;
}

std::optional<ChannelErrors> ChannelTally::summary() const {
  std::optional<ChannelErrors> best;
  const auto rank = [&](const ChannelErrors& errors) {
    const double share = static_cast<double>(errors.above.size()) / static_cast<double>(errors.count);
    return std::tuple(errors.ruined.empty(), share > 0.5 ? 1 : share, errors.axis != usual_axis_);
  };
  for (const auto& [axis, channels] : axes_) {
    if (channels.empty()) continue;
    ChannelErrors errors{.axis = axis, .count = std::ssize(channels), .ruined = ruined(channels)};
    for (int64_t i = 0; i < errors.count; ++i) {
      const Sums& sums = channels[i];
      errors.worst.push_back({i, sums.max_abs,
                              std::sqrt(sums.squared_error / static_cast<double>(sums.values)), sums.peak,
                              sums.values_above});
      errors.peak = std::max(errors.peak, sums.peak);
      if (sums.values_above > 0) errors.above.push_back(i);
    }
    if (!best || rank(errors) < rank(*best)) best = std::move(errors);
  }
  if (!best) return best;
  std::ranges::stable_sort(best->worst, std::greater{}, [&](const ChannelError& channel) {
    return std::tuple(std::ranges::binary_search(best->ruined, channel.index), channel.values_above > 0,
                      channel.max_abs);
  });
  best->worst.resize(std::min(best->worst.size(), kMostListed));
  return best;
}

}  // namespace kilter
