#pragma once

#include <set>
#include <string>

#include "explain/distance.h"
#include "explain/lab.h"

namespace kilter::explain {

// A piece of each file, evaluated natively in float64.
struct Float64Values {
  Tensor reference;
  Tensor candidate;
  Distance gap;       // between the two, which is what the files themselves differ by
  double spread = 0;  // the `error` that rounding the inputs causes, if it was asked for
  std::set<std::string> narrow_operators;
};

// With an `epsilon`, also measures the spread.
Float64Values evaluate_in_float64(const Lab& reference, const Piece& reference_piece, const Lab& candidate,
                                  const Piece& candidate_piece, double epsilon = 0);

// "from a float64 evaluation, the reference is up to 1.2e-07 away and the candidate 0.31"
std::string describe_distances(const Float64Values& exact, const Distance& reference,
                               const Distance& candidate);

}  // namespace kilter::explain
