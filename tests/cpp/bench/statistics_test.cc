#include "bench/statistics.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/random.h"

namespace kilter {
namespace {

TEST(Statistics, SummariseAsByHand) {
  const Latency latency = summarise({{0.004, 0.001}, {0.002, 0.010, 0.003}}, 2);
  EXPECT_EQ(latency.n, 5);
  EXPECT_DOUBLE_EQ(latency.p50_ms, 3);
  EXPECT_NEAR(latency.p95_ms, 4 + 0.8 * 6, 1e-12);
  EXPECT_NEAR(latency.p99_ms, 4 + 0.96 * 6, 1e-12);
  EXPECT_DOUBLE_EQ(latency.mean_ms, 4);
  EXPECT_DOUBLE_EQ(latency.std_ms, std::sqrt(10.0));
  EXPECT_DOUBLE_EQ(latency.min_ms, 1);
  EXPECT_DOUBLE_EQ(latency.max_ms, 10);
  EXPECT_DOUBLE_EQ(latency.total_s, 0.04);
}

TEST(Statistics, DriftThatMeetsBothSidesLeavesTheIntervalTight) {
  const Speedup speedup = estimate_speedup({{4, 8}, {12}, {40, 44, 48}}, {{1, 2}, {3}, {10, 11, 12}}, 1);
  EXPECT_EQ(speedup.ratio, 4);
  EXPECT_EQ(speedup.low, 4);
  EXPECT_EQ(speedup.high, 4);
}

// Noise that a whole round shares would make an interval over single samples far too narrow.
TEST(Statistics, TheIntervalUsuallyHoldsTheTrueRatio) {
  Random random(7);
  const auto noisy = [&](double typical) {
    Rounds rounds(15);
    for (std::vector<double>& round : rounds) {
      const double mood = 0.9 + 0.2 * random.uniform();
      for (int i = 0; i < 4; ++i) round.push_back(typical * mood * (0.99 + 0.02 * random.uniform()));
    }
    return rounds;
  };
  int held = 0;
  for (uint64_t trial = 0; trial < 100; ++trial) {
    const Rounds reference = noisy(3);
    const Speedup speedup = estimate_speedup(reference, noisy(1), trial);
    held += speedup.low <= 3 && 3 <= speedup.high ? 1 : 0;
    EXPECT_LT(speedup.high - speedup.low, 1);
  }
  EXPECT_GE(held, 88);  // three standard deviations below 95
}

}  // namespace
}  // namespace kilter
