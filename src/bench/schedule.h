#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "bench/bench.h"

namespace kilter {

// One target, as the schedule drives it. Any call may throw an Error.
class Executor {
 public:
  virtual ~Executor() = default;

  struct Prepared {
    std::string call;
    int threads = 1;  // a target's own setting may override the one asked for
  };

  virtual std::string id() const = 0;
  virtual Prepared prepare(int64_t batch, int threads) = 0;
  virtual Timings time(const TimingPlan& plan) = 0;

  // Keeps it off the processor until its next call.
  virtual void pause() = 0;
};

// Times the executors in alternating blocks, so that a change in the machine's speed meets them all.
Measurements measure(std::span<Executor* const> executors, const BenchSettings& settings);

}  // namespace kilter
