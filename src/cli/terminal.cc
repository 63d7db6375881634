#include "cli/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/text.h"

namespace kilter {
namespace {

using namespace std::chrono_literals;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

size_t wrap_width(int descriptor) {
  int64_t columns = parse_integer(variable("COLUMNS")).value_or(0);
  if (columns <= 0) {
    winsize size{};
    if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return 0;
    columns = size.ws_col > 0 ? size.ws_col : 80;
  }
  return std::clamp<int64_t>(columns, 40, 100);
}

ProgressBar::ProgressBar() : enabled_(isatty(STDERR_FILENO) == 1 && variable("TERM") != "dumb") {}

void ProgressBar::show(std::string_view stage, double share) {
  if (!enabled_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + 100ms;
  constexpr size_t kCells = 20;
  const double done = share > 0 ? std::min(share, 1.0) : 0;
  const std::string line =
      fmt::format("[{:<{}}] {:3.0f}% {}", std::string(static_cast<size_t>(done * kCells), '#'), kCells,
                  done * 100, stage);
  std::fputs(fmt::format("\r{:.{}}\x1b[K", line, wrap_width(STDERR_FILENO) - 1).c_str(), stderr);
  visible_ = true;
}

void ProgressBar::clear() {
  if (std::exchange(visible_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace kilter
