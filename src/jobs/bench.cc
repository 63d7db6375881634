#include "base/fail.h"
#include "jobs/frame.h"
#include "jobs/timing.h"

namespace kilter {
namespace {

BenchSettings accept_timing(const BenchOptions& options, Result& result) {
  if (options.targets.empty()) fail("bench needs a target, as in:\n  kilter bench model.txt model.onnx");
  if (options.threads.empty()) fail("--threads needs a number");
  const std::vector<int64_t> batches = options.batches.empty() ? std::vector<int64_t>{1} : options.batches;
  for (const int64_t batch : batches) require_within("--batch", static_cast<double>(batch), 1, 1 << 24);
  for (const int threads : options.threads) require_within("--threads", threads, 0, 1024);
  result.config.emplace_back("batch", batches);
  result.config.emplace_back("threads", std::vector<int64_t>(options.threads.begin(), options.threads.end()));
  result.config.emplace_back("check", options.check_first);
  BenchSettings settings{.batches = batches,
                         .threads = options.threads,
                         .n = options.samples,
                         .warmup = options.warmup,
                         .seed = options.common.seed};
  accept_counts(settings, "--n", "--warmup", result);
  return settings;
}

}  // namespace

Result bench_job(const BenchOptions& options) {
  return frame_job("bench", options.common, {options.targets, {}}, [&](Result& result) {
    accept_settings(options.check, result);
    BenchSettings settings = accept_timing(options, result);
    CommonOptions common = options.common;
    common.run.threads = options.threads.back();
    Lineup lineup(common, result);
    for (const std::string& target : options.targets) lineup.add(target);
    lineup.agree_on_input();
    if (options.batches.empty() && lineup.shapes().given() && common.input.empty()) settings.batches = {0};
    const auto data = open_sampled(lineup, settings);
    if (options.targets.size() > 1 && options.check_first) lineup.check(options.check, data.get());
    if (options.targets.size() > 1 && !options.check_first)
      result.note("The outputs were not compared (--no-check).");
    time_lineup(lineup, data.get(), settings, common, result);
    lineup.record(data.get());
  });
}

}  // namespace kilter
