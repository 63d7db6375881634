#include "bench/schedule.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kilter/error.h"

namespace kilter {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

// The clock that the fakes share, and who ran on it.
struct Machine {
  double now = 0;
  double clock_step = 1e-9;
  double slowing = 0;  // the share by which calls lengthen each second
  const Executor* awake = nullptr;
  std::string blocks;
};

class Fake final : public Executor {
 public:
  Fake(Machine& machine, std::string name, double seconds_a_row)
      : machine_(machine), name_(std::move(name)), seconds_a_row_(seconds_a_row) {}

  std::string id() const override { return name_; }
  Prepared prepare(int64_t batch, int threads) override {
    batch_ = batch;
    return {"predict", own_threads.value_or(threads)};
  }
  void pause() override { machine_.awake = nullptr; }

  Timings time(const TimingPlan& plan) override {
    EXPECT_TRUE(machine_.awake == nullptr || machine_.awake == this);
    machine_.awake = this;
    machine_.blocks += name_;
    if (blocks_left-- == 0) throw Error("it crashed");
    const double start = machine_.now += plan.warm_seconds;
    const auto reading = [&] { return std::floor(machine_.now / machine_.clock_step) * machine_.clock_step; };
    Timings timings{.clock_step_s = machine_.clock_step};
    for (int64_t taken = 1; taken <= plan.samples; ++taken) {
      const double before = reading();
      machine_.now +=
          seconds_a_row_ * static_cast<double>(batch_ * plan.group) * (1 + machine_.slowing * machine_.now);
      calls += plan.group;
      timings.seconds.push_back((reading() - before) / static_cast<double>(plan.group));
      if (plan.seconds > 0 && taken >= plan.least_samples && machine_.now - start >= plan.seconds) break;
    }
    return timings;
  }

  std::optional<int> own_threads;
  int blocks_left = -1;
  int64_t calls = 0;

 private:
  Machine& machine_;
  std::string name_;
  double seconds_a_row_;
  int64_t batch_ = 1;
};

class ScheduleTest : public testing::Test {
 protected:
  static Measurements run(const std::vector<Executor*>& executors, const BenchSettings& settings) {
    return measure(executors, settings);
  }

  Machine machine_;
  Fake a_{machine_, "a", 0.004};
  Fake b_{machine_, "b", 0.001};
  Fake c_{machine_, "c", 0.002};
};

TEST_F(ScheduleTest, RotatesTheOrderOfBlocks) {
  run({&a_, &b_, &c_}, {.n = 4, .warmup = 0});
  EXPECT_EQ(machine_.blocks, "abcbcacababc");
}

TEST_F(ScheduleTest, TakesExactlyTheCallsAskedFor) {
  for (const int64_t n : {1, 16, 5000}) {
    a_.calls = 0;
    EXPECT_EQ(run({&a_}, {.n = n, .warmup = 3}).latency.at(0).n, n);
    EXPECT_EQ(a_.calls, n + 3);
  }
  EXPECT_THROW(run({&a_}, {.n = 0}), Error);
}

TEST_F(ScheduleTest, SpendsItsBudgetOnEachSetting) {
  const Measurements measured = run({&a_, &b_}, {.batches = {1, 2, 1}});
  ASSERT_EQ(measured.latency.size(), 4);
  for (const Latency& latency : measured.latency) EXPECT_NEAR(latency.total_s, 1, 0.1);
  EXPECT_NEAR(measured.latency[2].p50_ms, 8, 1e-5);
  ASSERT_EQ(measured.speedups.size(), 2);
  EXPECT_EQ(measured.speedups[1].backend, "b");
  EXPECT_EQ(measured.speedups[1].batch, 2);
  EXPECT_NEAR(measured.speedups[1].ratio, 4, 1e-5);
}

TEST_F(ScheduleTest, StillSamplesASlowCall) {
  EXPECT_EQ(run({&a_}, {.batches = {1000}}).latency.at(0).n, 15);
}

TEST_F(ScheduleTest, IsFairOnAMachineThatSlowsDown) {
  machine_.slowing = 0.3;
  EXPECT_NEAR(run({&a_, &b_}, {}).speedups.at(0).ratio, 4, 0.1);
}

TEST_F(ScheduleTest, GroupsCallsThatTheClockCannotSee) {
  machine_.clock_step = 1e-6;
  Fake quick(machine_, "quick", 3e-8);
  for (const std::optional<int64_t> warmup : {std::optional<int64_t>(), {0}, {1}}) {
    const Measurements measured = run({&a_, &quick}, {.n = 100, .warmup = warmup});
    EXPECT_EQ(measured.latency.at(0).calls_per_sample, 1);
    EXPECT_EQ(measured.latency.at(1).n, 100);
    EXPECT_NEAR(measured.latency.at(1).p50_ms, 3e-5, 3e-5 * 0.04);
    EXPECT_THAT(measured.notes, ElementsAre(HasSubstr("quick is too short for the clock")));
  }
}

TEST_F(ScheduleTest, GoesOnWithoutATargetThatFails) {
  b_.blocks_left = 5;
  const Measurements measured = run({&a_, &b_, &c_}, {.batches = {1, 2}});
  EXPECT_THAT(measured.errors, ElementsAre(Pair("b", "it crashed")));
  EXPECT_EQ(measured.latency.size(), 4);
  ASSERT_EQ(measured.speedups.size(), 2);
  EXPECT_EQ(measured.speedups[0].backend, "c");
}

TEST_F(ScheduleTest, GivesNoSpeedupWithoutTheReference) {
  a_.blocks_left = 5;
  const Measurements measured = run({&a_, &b_, &c_}, {});
  EXPECT_EQ(measured.latency.size(), 2);
  EXPECT_TRUE(measured.speedups.empty());
}

TEST_F(ScheduleTest, ListsATargetWithItsOwnThreadsOnce) {
  b_.own_threads = 4;
  const Measurements measured = run({&a_, &b_}, {.threads = {1, 2}});
  ASSERT_EQ(measured.latency.size(), 3);
  EXPECT_EQ(measured.latency[1].threads, 4);
  EXPECT_THAT(measured.notes, Contains("b on 4 threads is compared with the reference on 1."));
}

TEST(PoolRows, AreWholeBatchesWithinMemory) {
  EXPECT_EQ(pool_rows_wanted({}, 80), 4096);
  EXPECT_EQ(pool_rows_wanted({.batches = {1, 1000}}, 80), 5000);
  EXPECT_EQ(pool_rows_wanted({.batches = {10'000}}, 80), 40'000);
  EXPECT_EQ(pool_rows_wanted({}, 1 << 20), 256);
  EXPECT_EQ(pool_rows_wanted({.batches = {1000}}, 1 << 20), 1000);
}

}  // namespace
}  // namespace kilter
