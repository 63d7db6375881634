#include "bench/schedule.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "bench/statistics.h"

namespace kilter {
namespace {

constexpr int64_t kRounds = 15;
constexpr int64_t kFewestRoundsForAnInterval = 5;
constexpr int64_t kMostSamplesInABlock = 20'000;  // when time decides
constexpr double kWarmShare = 0.2;                // of the time measured, first and again in each block
constexpr double kClockStepsPerSample = 25;       // so that the clock adds at most 4%
constexpr double kSlowCallSeconds = 0.1;          // too long for cold caches to show
constexpr double kRequestSeconds = 0.5;           // so that a long run is not taken for a hang

// One executor at one batch size and thread count.
struct Lane {
  Executor* executor;
  Executor::Prepared prepared;
  double call_seconds = 0;  // a first estimate
  int64_t group = 1;
  Rounds rounds;
  bool failed = false;
};

// Exactly `plan.samples` samples, in requests that are each short.
Timings take_all(Executor& executor, TimingPlan plan) {
  plan.seconds = kRequestSeconds;
  Timings all;
  while (plan.samples > 0) {
    const Timings part = executor.time(plan);
    all.seconds.insert(all.seconds.end(), part.seconds.begin(), part.seconds.end());
    all.clock_step_s = part.clock_step_s;
    plan.samples -= std::ssize(part.seconds);
    plan.warm_seconds = 0;
  }
  return all;
}

// From samples of single calls.
void choose_group(Lane& lane, Timings single) {
  std::ranges::sort(single.seconds);
  lane.call_seconds = percentile(single.seconds, 0.5);
  // A call that is shorter than the clock's step reads as anything up to it, so measure again in groups.
  while (lane.call_seconds * static_cast<double>(lane.group) < kClockStepsPerSample * single.clock_step_s) {
    lane.group *= 2;
    lane.call_seconds =
        std::ranges::min(take_all(*lane.executor, {.samples = 5, .group = lane.group}).seconds);
  }
}

template <class T>
std::vector<T> without_repeats(const std::vector<T>& items) {
  std::vector<T> distinct;
  for (const T& item : items) {
    if (std::ranges::count(distinct, item) == 0) distinct.push_back(item);
  }
  return distinct;
}

class Schedule {
 public:
  Schedule(std::span<Executor* const> executors, const BenchSettings& settings)
      : settings_(settings), round_count_(std::min(kRounds, settings.n.value_or(kRounds))) {
    if (round_count_ < 1) fail("the number of samples must be at least 1, not {}", round_count_);
    if (settings_.warmup.value_or(0) < 0) fail("the number of warm-up calls cannot be negative");
    for (const int64_t batch : settings_.batches) {
      if (batch < 0) fail("a batch cannot have {} rows", batch);
    }
    for (int& threads : settings_.threads) threads = threads > 0 ? threads : available_cores();
    settings_.threads = without_repeats(settings_.threads);
    settings_.batches = without_repeats(settings_.batches);
    for (Executor* executor : executors) lanes_.push_back({executor});
  }

  Measurements run() {
    for (const int threads : settings_.threads) {
      for (const int64_t batch : settings_.batches) {
        for (Lane& lane : lanes_) take_turn(lane, [&] { warm_up(lane, batch, threads); });
        for (int64_t round = 0; round < round_count_; ++round) run_round(round);
        record(batch, threads);
      }
    }
    if (round_count_ < kFewestRoundsForAnInterval && !result_.speedups.empty()) {
      note(fmt::format("With {}, the intervals of the speed-ups mean little.",
                       count_of(round_count_, "sample")));
    }
    return std::move(result_);
  }

 private:
  // Between turns every executor is paused.
  template <class Work>
  void take_turn(Lane& lane, const Work& work) {
    if (lane.failed) return;
    try {
      work();
    } catch (const Error& error) {
      lane.failed = true;
      result_.errors[lane.executor->id()] = error.what();
    }
    lane.executor->pause();
  }

  void warm_up(Lane& lane, int64_t batch, int threads) const {
    lane = {lane.executor, lane.executor->prepare(batch, threads)};
    if (settings_.warmup == 0) return;
    const double half = settings_.seconds * kWarmShare / 2;
    Timings warm =
        settings_.warmup
            ? take_all(*lane.executor, {.samples = *settings_.warmup})
            : lane.executor->time({.samples = kMostSamplesInABlock, .seconds = half, .warm_seconds = half});
    choose_group(lane, std::move(warm));
  }

  void run_round(int64_t round) {
    for (size_t turn = 0; turn < lanes_.size(); ++turn) {
      Lane& lane = lanes_[(turn + round) % lanes_.size()];
      take_turn(lane, [&] {
        Timings block = time_block(lane, round);
        // Without a warm-up, the first block is what shows that calls need grouping.
        if (round == 0 && settings_.warmup == 0) {
          choose_group(lane, block);
          if (lane.group > 1) block = time_block(lane, round);
        }
        lane.rounds.push_back(std::move(block.seconds));
      });
    }
    ++rounds_done_;
    const auto all_rounds = round_count_ * std::ssize(settings_.threads) * std::ssize(settings_.batches);
    if (settings_.progress)
      settings_.progress(static_cast<double>(rounds_done_) / static_cast<double>(all_rounds));
  }

  Timings time_block(const Lane& lane, int64_t round) const {
    const double seconds = settings_.seconds / kRounds;
    const bool slow = lane.call_seconds > kSlowCallSeconds;
    // The others have had the caches since its last block.
    const bool cooled = lanes_.size() > 1 && !slow && settings_.warmup != 0;
    TimingPlan plan{.group = lane.group, .warm_seconds = cooled ? seconds * kWarmShare : 0};
    if (settings_.n) {
      plan.samples = *settings_.n / round_count_ + (round < *settings_.n % round_count_ ? 1 : 0);
      return take_all(*lane.executor, plan);
    }
    plan.samples = kMostSamplesInABlock;
    plan.least_samples = slow ? 1 : 2;
    plan.seconds = seconds;
    return lane.executor->time(plan);
  }

  // A target with a thread count of its own, or a limit, is timed beside each of the others', and listed
  // once.
  bool is_listed(const Lane& lane, int64_t batch, int threads) const {
    const int own = lane.prepared.threads;
    if (std::ranges::count(settings_.threads, own) > 0) return own == threads;
    return std::ranges::none_of(result_.latency, [&](const Latency& row) {
      return row.backend == lane.executor->id() && row.batch == batch && row.threads == own;
    });
  }

  void record(int64_t batch, int threads) {
    for (const Lane& lane : lanes_) {
      if (lane.failed || !is_listed(lane, batch, threads)) continue;
      const std::string id = lane.executor->id();
      Latency& latency = result_.latency.emplace_back(summarise(lane.rounds, lane.group));
      latency.backend = id;
      latency.call = lane.prepared.call;
      latency.batch = batch;
      latency.threads = lane.prepared.threads;
      if (lane.group > 1) {
        note(
            fmt::format("{} call to {} is too short for the clock, so each sample is the mean of a "
                        "group of {} calls; the percentiles are those of the groups.",
                        batch == 0 ? "A" : fmt::format("At batch {}, a", grouped(batch)), id, lane.group));
      }
      if (lane.prepared.threads > available_cores()) {
        note(fmt::format("{} threads share {}.", lane.prepared.threads, count_of(available_cores(), "core")));
      }

      const Lane& reference = lanes_.front();
      if (&lane == &reference || reference.failed) continue;
      Speedup& speedup =
          result_.speedups.emplace_back(estimate_speedup(reference.rounds, lane.rounds, settings_.seed));
      speedup.backend = id;
      speedup.batch = batch;
      speedup.threads = lane.prepared.threads;
      if (lane.prepared.threads != reference.prepared.threads) {
        note(fmt::format("{} on {} is compared with the reference on {}.", id,
                         count_of(lane.prepared.threads, "thread"), reference.prepared.threads));
      }
    }
  }

  void note(std::string text) {
    if (std::ranges::count(result_.notes, text) == 0) result_.notes.push_back(std::move(text));
  }

  BenchSettings settings_;
  int64_t round_count_;
  int64_t rounds_done_ = 0;
  std::vector<Lane> lanes_;
  Measurements result_;
};

}  // namespace

Measurements measure(std::span<Executor* const> executors, const BenchSettings& settings) {
  return Schedule(executors, settings).run();
}

}  // namespace kilter
