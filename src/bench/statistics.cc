#include "bench/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.h"

namespace kilter {
namespace {

constexpr int kResamples = 2000;
constexpr double kMillisecondsPerSecond = 1000;

std::vector<double> sorted_samples(const Rounds& rounds) {
  std::vector<double> all;
  for (const std::vector<double>& round : rounds) all.insert(all.end(), round.begin(), round.end());
  std::ranges::sort(all);
  return all;
}

// The median of rounds that are each taken some number of times, without building the resample.
class WeightedMedian {
 public:
  explicit WeightedMedian(Rounds rounds) : rounds_(std::move(rounds)), all_(sorted_samples(rounds_)) {
    for (std::vector<double>& round : rounds_) std::ranges::sort(round);
  }

  double operator()(std::span<const int64_t> weights) const {
    const auto at_rank = [&](int64_t rank) {
      return *std::ranges::partition_point(all_,
                                           [&](double limit) { return count_up_to(limit, weights) <= rank; });
    };
    const int64_t count = count_up_to(all_.back(), weights);
    return std::midpoint(at_rank((count - 1) / 2), at_rank(count / 2));
  }

 private:
  int64_t count_up_to(double limit, std::span<const int64_t> weights) const {
    int64_t count = 0;
    for (size_t i = 0; i < rounds_.size(); ++i) {
      count += weights[i] * (std::ranges::upper_bound(rounds_[i], limit) - rounds_[i].begin());
    }
    return count;
  }

  Rounds rounds_;
  std::vector<double> all_;
};

}  // namespace

double percentile(std::span<const double> sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - static_cast<double>(below));
}

Latency summarise(const Rounds& rounds, int64_t calls_per_sample) {
  const std::vector<double> samples = sorted_samples(rounds);
  const auto count = static_cast<double>(samples.size());
  const double sum = std::accumulate(samples.begin(), samples.end(), 0.0);
  const double mean = std::clamp(sum / count, samples.front(), samples.back());  // despite rounding
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return {.n = std::ssize(samples),
          .calls_per_sample = calls_per_sample,
          .p50_ms = percentile(samples, 0.50) * kMillisecondsPerSecond,
          .p95_ms = percentile(samples, 0.95) * kMillisecondsPerSecond,
          .p99_ms = percentile(samples, 0.99) * kMillisecondsPerSecond,
          .mean_ms = mean * kMillisecondsPerSecond,
          .std_ms = std::sqrt(squares / count) * kMillisecondsPerSecond,
          .min_ms = samples.front() * kMillisecondsPerSecond,
          .max_ms = samples.back() * kMillisecondsPerSecond,
          .total_s = sum * static_cast<double>(calls_per_sample)};
}

Speedup estimate_speedup(Rounds reference, Rounds candidate, uint64_t seed) {
  std::vector<int64_t> weights(reference.size(), 1);
  const WeightedMedian reference_median(std::move(reference));
  const WeightedMedian candidate_median(std::move(candidate));
  const double ratio = reference_median(weights) / candidate_median(weights);

  Random random(seed);
  std::vector<double> ratios(kResamples);
  for (double& resampled : ratios) {
    std::ranges::fill(weights, 0);
    for (size_t draw = 0; draw < weights.size(); ++draw) ++weights[random.below(weights.size())];
    resampled = reference_median(weights) / candidate_median(weights);
  }
  std::ranges::sort(ratios);
  return {.ratio = ratio,
          .low = std::min(ratio, percentile(ratios, 0.025)),
          .high = std::max(ratio, percentile(ratios, 0.975))};
}

}  // namespace kilter
