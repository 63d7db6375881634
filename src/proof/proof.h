#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kilter/forest_formula.h"

namespace kilter {

struct ProofSettings {
  size_t features = 0;
  double rtol = 1e-5;
  double atol = 1e-5;
  uint64_t seed = 42;
};

// What the structure of two tree models shows, for every input of one type. Nothing here has been run.
struct ForestProof {
  enum class Outcome : uint8_t { kProved, kDiffers, kUndecided };

  Outcome outcome = Outcome::kUndecided;
  DType input_type = DType::kFloat64;  // float32 if either model takes that
  std::string reason;                  // if not proved: "tree 3 routes some inputs differently"
  std::vector<double> row;             // if not empty, one on which the scores should be over the tolerance

  // If proved:
  double bound = 0;  // no score differs by more
  bool within_tolerance = false;
};

// It ends within seconds, whatever the models.
ForestProof prove(const ForestFormula& reference, const ForestFormula& candidate,
                  const ProofSettings& settings);

}  // namespace kilter
