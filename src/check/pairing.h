#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kilter/value.h"
#include "result/result.h"

namespace kilter {

// What one target gave for some rows.
struct Answer {
  std::vector<std::string> names;
  std::vector<Value> values;
  Tensor classes;              // if the model names them
  bool implies_label = false;  // a classifier that gives probabilities alone
};

// The same output from both sides, value by value. Labels and text are 0 in the reference, and 1 in
// the candidate where they differ.
struct OutputPair {
  std::string name;
  bool is_label = false;
  std::vector<double> reference;
  std::vector<double> candidate;
};

struct Pairing {
  std::vector<OutputPair> pairs;
  std::string mismatch;  // if not empty: why the answers cannot be the same, whatever the pairs show
};

// Pairs outputs by name, else a lone output with a lone output. Throws if that leaves a choice.
Pairing pair_outputs(const Answer& reference, const Answer& candidate, const Tolerance& tolerance);

// NaN agrees with NaN only, and an infinity with itself only.
bool agrees(double reference, double candidate, const Tolerance& tolerance);

}  // namespace kilter
