#include <unistd.h>

#include <cstdio>
#include <exception>

#include "base/cleanup.h"
#include "base/fail.h"
#include "cli/arguments.h"
#include "cli/terminal.h"
#include "report/report.h"

namespace kilter {
namespace {

void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    fail("cannot write to the standard output: {}", system_message());
  }
}

int finish(const Result& result) {
  std::fputs(error_report(result, wrap_width(STDERR_FILENO)).c_str(), stderr);
  return exit_code(result.verdict);
}

int run_command(int count, char** arguments) {
  const Request request = parse_arguments(count, arguments);
  if (!request.job) {
    print(request.text);
    return 0;
  }
  ProgressBar bar;
  const Result result = request.job([&](std::string_view stage, double share) { bar.show(stage, share); });
  bar.clear();
  print(terminal_report(result, wrap_width(STDOUT_FILENO)));
  return finish(result);
}

}  // namespace
}  // namespace kilter

int main(int count, char** arguments) {
  kilter::clean_up_on_signals();
  try {
    return kilter::run_command(count, arguments);
  } catch (const std::exception& error) {
    return kilter::finish({.verdict = kilter::Verdict::kError, .error = error.what()});
  }
}
