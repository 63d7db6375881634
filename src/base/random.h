#pragma once

#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace kilter {

// The standard's distributions differ between libraries; these give one sequence for a seed.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // In [0, 1).
  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  // In [0, count).
  size_t below(size_t count) { return engine_() % count; }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace kilter
