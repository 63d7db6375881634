#pragma once

#include <string>

#include "check/subject.h"
#include "jobs/jobs.h"

namespace kilter {

struct PickleFeatures {
  Features features;
  std::string open_categories;  // why LightGBM's category lists could not be placed, if so
};

// Gives the subject the trees, classes and likely rows of the pickle that `runner` has loaded.
PickleFeatures describe_pickle(Runner& runner, const CommonOptions& options, Subject& subject,
                               Result& result);

}  // namespace kilter
