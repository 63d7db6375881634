#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace kilter {

// What comparing the structure of two tree models showed.
struct ProofRecord {
  enum class Outcome : uint8_t {
    kProved,
    kCounterexample,  // both runtimes ran `row`, and their outputs are over the tolerance
    kDiffers,         // the files differ, but no such row was found
    kUndecided,
    kOverridden,  // the files agree, but the runtimes did not bear that out
  };

  Outcome outcome = Outcome::kUndecided;
  std::string input_type;  // what it is about: "float32"
  std::string reason;      // if not proved
  double bound = 0;        // if proved: no score differs by more
  bool within_tolerance = false;

  // Of a counter-example.
  std::vector<std::pair<std::string, double>> row;  // each feature's name and value
  std::string output;
  double reference = 0;
  double candidate = 0;
};

}  // namespace kilter
