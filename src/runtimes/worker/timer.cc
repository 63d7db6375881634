#include "runtimes/worker/timer.h"

#include <algorithm>
#include <chrono>

#include "base/fail.h"
#include "base/floats.h"
#include "runtimes/worker/feeds.h"

namespace kilter {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTrialRounds = 3;
constexpr TimingPlan kTrial{.samples = 1000, .seconds = 0.02};

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// The usual gap between two readings that differ: the resolution, or the cost of a reading.
double measure_clock_step() {
  std::vector<double> steps(15);
  for (double& step : steps) {
    const Clock::time_point start = Clock::now();
    while (step == 0) step = seconds_between(start, Clock::now());
  }
  return median_of(steps);
}

}  // namespace

Timer::Timer(LoadedModel& model, const Feed& pool, int64_t batch) {
  cut(model.signature(), pool, batch);
  std::vector<TimedCall> calls = model.timed_calls(feeds_);
  call_ = std::move(calls[calls.size() == 1 ? 0 : fastest_of(calls)]);
}

void Timer::cut(const Signature& signature, const Feed& pool, int64_t batch) {
  if (batch == 0 && !fixed_batch(signature)) {
    feeds_.push_back(pool);
    return;
  }
  const int64_t rows = rows_of(pool);
  if (rows == 0) fail("there are no rows to time");
  if (batch == 0) batch = rows;
  const int64_t piece = fixed_batch(signature).value_or(batch);
  pieces_ = (batch + piece - 1) / piece;
  for (int64_t first = 0; first == 0 || first + piece <= rows; first += piece) {
    feeds_.push_back(slice(pool, first, piece));
  }
}

size_t Timer::fastest_of(const std::vector<TimedCall>& calls) {
  std::vector<double> best(calls.size(), kInfinity);
  for (int round = 0; round < kTrialRounds; ++round) {
    for (size_t i = 0; i < calls.size(); ++i)
      best[i] = std::min(best[i], median_of(time(calls[i], kTrial).seconds));
  }
  return std::ranges::min_element(best) - best.begin();
}

std::string Timer::call_name() const {
  return pieces_ == 1 ? call_.name : fmt::format("{} (in {} pieces)", call_.name, pieces_);
}

Timings Timer::time(const TimedCall& call, const TimingPlan& plan) {
  if (call.time_itself) return call.time_itself(plan);
  static const double clock_step = measure_clock_step();
  const auto call_for_batches = [&](int64_t batches) {
    for (int64_t left = batches * pieces_; left > 0; --left) {
      call.invoke(next_feed_);
      if (++next_feed_ == feeds_.size()) next_feed_ = 0;
    }
  };

  Timings timings{.clock_step_s = clock_step};
  timings.seconds.reserve(std::min<int64_t>(plan.samples, 1 << 16));
  for (const auto start = Clock::now(); seconds_between(start, Clock::now()) < plan.warm_seconds;) {
    call_for_batches(1);
  }
  const Clock::time_point first_start = Clock::now();
  for (int64_t taken = 1; taken <= plan.samples; ++taken) {
    const Clock::time_point start = Clock::now();
    call_for_batches(plan.group);
    const Clock::time_point end = Clock::now();
    timings.seconds.push_back(seconds_between(start, end) / static_cast<double>(plan.group));
    if (plan.seconds > 0 && taken >= plan.least_samples && seconds_between(first_start, end) >= plan.seconds)
      break;
  }
  return timings;
}

}  // namespace kilter
