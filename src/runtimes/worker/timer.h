#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtimes/worker/adapter.h"

namespace kilter {

// Times calls on successive slices of a pool of rows, going on from where the last run stopped.
class Timer {
 public:
  // Where the library has several calls, tries them and keeps the fastest.
  Timer(LoadedModel& model, const Feed& pool, int64_t batch);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  std::string call_name() const;
  Timings time(const TimingPlan& plan) { return time(call_, plan); }

 private:
  void cut(const Signature& signature, const Feed& pool, int64_t batch);
  size_t fastest_of(const std::vector<TimedCall>& calls);
  Timings time(const TimedCall& call, const TimingPlan& plan);

  std::vector<Feed> feeds_;
  int64_t pieces_ = 1;  // library calls for one batch
  size_t next_feed_ = 0;
  TimedCall call_;
};

}  // namespace kilter
