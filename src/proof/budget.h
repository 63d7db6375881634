#pragma once

#include <cstdint>

#include "kilter/error.h"

namespace kilter::proof {

// Ends a proof. Its message says why.
class Undecided : public Error {
 public:
  using Error::Error;
};

// Work is counted, not timed, so that the outcome is the same on every machine.
class Budget {
 public:
  explicit Budget(uint64_t steps) : limit_(steps) {}

  void spend(uint64_t steps) {
    spent_ += steps;
    if (spent_ > limit_) throw Undecided("the trees are too intricate to compare in a few seconds");
  }
  uint64_t spent() const { return spent_; }

 private:
  uint64_t limit_;
  uint64_t spent_ = 0;
};

}  // namespace kilter::proof
