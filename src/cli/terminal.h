#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

namespace kilter {

// Where to wrap sentences on a stream: at $COLUMNS or the terminal's edge. 0 for a pipe or a file.
size_t wrap_width(int descriptor);

// A line on the error stream that is redrawn in place, if that stream is a terminal.
class ProgressBar {
 public:
  ProgressBar();

  void show(std::string_view stage, double share);
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  bool enabled_;
  bool visible_ = false;
  Clock::time_point next_draw_;
};

}  // namespace kilter
