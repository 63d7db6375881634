#pragma once

#include <optional>
#include <string>
#include <vector>

#include "explain/counterparts.h"
#include "explain/distance.h"
#include "explain/file_difference.h"

namespace kilter::explain {

// A tensor of the candidate that differs although its node was given the reference's inputs.
struct Suspect {
  Piece reference;  // the nodes between it and the nearest paired tensors, with the reference's values
  Piece candidate;
  Counterparts inputs;
  Tensor expected;
  Tensor found;
  Distance local;
  const Node* node = nullptr;
  std::optional<FileDifference> difference;
  DType coarsest = DType::kFloat64;  // of the floats that those nodes read and give
  std::string narrowing;             // "the candidate computes in float16", if only one file does here
  bool quantised = false;            // if that is how they differ

  // Whether the files show a plain mistake, as opposed to another way to say what may be the same.
  bool is_definite() const;
};

struct Lineup {
  std::vector<Suspect> suspects;  // in the candidate's order
  bool isolated = false;          // false if errors from earlier nodes could not be kept out
  std::vector<LayerError> layers;
};

// It takes one session: the candidate's graph, in which each node reads the reference's tensors.
Lineup find_suspects(const Lab& reference, const Lab& candidate, double observed_error);

}  // namespace kilter::explain
