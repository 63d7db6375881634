#pragma once

#include <functional>
#include <string>
#include <vector>

#include "jobs/jobs.h"

namespace kilter {

// What a command reads and writes, besides the files in its CommonOptions.
struct JobFiles {
  std::vector<std::string> models;  // files or targets
  std::vector<Path> outputs;
};

// What every command does around its `work`: refuses outputs that would cost an input, turns an
// exception into the verdict "error", and writes the result files.
Result frame_job(std::string command, const CommonOptions& options, const JobFiles& files,
                 const std::function<void(Result&)>& work);

// Throws if a setting makes no sense, and otherwise adds them to the Result's config.
void accept_settings(const CheckSettings& settings, Result& result);

// Throws unless the value of `flag` is in the range.
void require_within(std::string_view flag, double value, int64_t least, int64_t most);

}  // namespace kilter
