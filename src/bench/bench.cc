#include "bench/bench.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "bench/schedule.h"

namespace kilter {
namespace {

constexpr int64_t kLeastPoolRows = 4096;
constexpr int64_t kLeastPoolBatches = 4;
constexpr size_t kMostPoolBytes = size_t{256} << 20;

// A runtime's thread count is set when it loads a model, so each count gets a new worker.
class ReloadingExecutor final : public Executor {
 public:
  ReloadingExecutor(const BenchTarget& subject, RunSettings settings)
      : subject_(subject), settings_(std::move(settings)) {}

  std::string id() const override { return subject_.target.id; }

  Prepared prepare(int64_t batch, int threads) override {
    if (!runner_ || (threads != settings_.threads && !subject_.target.threads)) {
      settings_.threads = threads;
      runner_.reset();
      runner_ = std::make_unique<Runner>(subject_.target, settings_);
      runner_->set_pool(subject_.pool);
    }
    return {runner_->prepare_timing(batch), runner_->info().settings.threads};
  }

  Timings time(const TimingPlan& plan) override { return runner_->time(plan); }

  void pause() override {
    if (runner_) runner_->pause();
  }

 private:
  const BenchTarget& subject_;
  RunSettings settings_;
  std::unique_ptr<Runner> runner_;
};

class LoadedExecutor final : public Executor {
 public:
  explicit LoadedExecutor(Runner& runner) : runner_(runner) {}

  std::string id() const override { return runner_.target().id; }
  Prepared prepare(int64_t batch, int /*threads*/) override {
    return {runner_.prepare_timing(batch), runner_.info().settings.threads};
  }
  Timings time(const TimingPlan& plan) override { return runner_.time(plan); }
  void pause() override {}  // there is no other to disturb

 private:
  Runner& runner_;
};

}  // namespace

int64_t pool_rows_wanted(const BenchSettings& settings, size_t row_bytes) {
  int64_t batch = 1;
  for (const int64_t size : settings.batches) batch = std::max(batch, size);
  const int64_t wanted = std::max(kLeastPoolBatches, (kLeastPoolRows - 1) / batch + 1);
  const auto affordable = static_cast<int64_t>(kMostPoolBytes / std::max<size_t>(row_bytes, 1)) / batch;
  return std::max<int64_t>(1, std::min(wanted, affordable)) * batch;
}

Measurements bench(const std::vector<BenchTarget>& targets, const RunSettings& run,
                   const BenchSettings& settings) {
  std::vector<std::unique_ptr<Executor>> owned;
  std::vector<Executor*> executors;
  executors.reserve(targets.size());
  for (const BenchTarget& target : targets) {
    executors.push_back(owned.emplace_back(std::make_unique<ReloadingExecutor>(target, run)).get());
  }
  return measure(executors, settings);
}

Latency time_alone(Runner& runner, const Feed& pool, int64_t batch, int64_t warmup, int64_t n) {
  runner.set_pool(pool);
  LoadedExecutor loaded(runner);
  Executor* const executor = &loaded;
  const Measurements measured =
      measure({&executor, 1},
              {.batches = {batch}, .threads = {runner.info().settings.threads}, .n = n, .warmup = warmup});
  if (!measured.errors.empty()) throw Error(measured.errors.begin()->second);
  return measured.latency.front();
}

}  // namespace kilter
