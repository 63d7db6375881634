#pragma once

#include <functional>
#include <string>

#include "jobs/jobs.h"

namespace kilter {

// What the command line asks for: a job, or else only some text, as for --help.
struct Request {
  std::function<Result(const Progress&)> job;
  std::string text;
};

// Throws on a usage error.
Request parse_arguments(int count, char** arguments);

}  // namespace kilter
