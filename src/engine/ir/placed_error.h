#pragma once

#include "kilter/error.h"

namespace kilter::engine {

// From a step that stands for several nodes, and that has named the one at fault itself.
class PlacedError : public Error {
 public:
  using Error::Error;
};

}  // namespace kilter::engine
