#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"
#include "kilter/value.h"
#include "runtimes/port_details.h"

namespace kilter {

// One side of a pairing: a target, or saved arrays, whose outputs need only names.
struct Endpoint {
  enum class Format : uint8_t { kOther, kOnnx, kTflite, kArrays };

  std::string id;  // for messages
  Path file;
  Format format = Format::kOther;
  Signature signature;
  PortDetails details;  // may be empty
};

}  // namespace kilter
