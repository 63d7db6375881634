#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace kilter {

// What goes with a .model file that is kept outside its experiment.
struct RsmtoolOptions {
  // As they are typed, each after a space. Empty if none is given.
  std::string as_flags() const;

  Path features;
  Path calibration;
  std::optional<double> trim_min;
  std::optional<double> trim_max;
  std::optional<double> trim_tolerance;
  bool expected_scores = false;
};

}  // namespace kilter
