#pragma once

#include "base/file.h"
#include "runtimes/table.h"

namespace kilter {

// Empty if there is none. A maker's wheel comes before a conda or system copy, since that is the
// library that the user's own Python code runs.
Path find_library(const Runtime& runtime);

}  // namespace kilter
