#pragma once

#include <map>
#include <string>

#include "pairing/endpoint.h"
#include "result/result.h"

namespace kilter {

// The coarsest arithmetic on the way to an output.
struct Narrowing {
  Arithmetic arithmetic = Arithmetic::kFloat32;
  double step = 0;  // if the output was dequantised last: the scale
};

Narrowing coarser(const Narrowing& one, const Narrowing& other);

// Any type that is not a narrow float counts as float32.
Arithmetic arithmetic_of(DType dtype);

// What a model's graph says about how to judge it.
struct ModelTraits {
  std::map<std::string, Narrowing> outputs;
  std::string random_operator;         // one that an output depends on
  bool quantises_dynamically = false;  // with scales that it takes from the data of each call

  Narrowing narrowing_of(const std::string& output) const;
};

// Steps over the weights. Of a damaged file it gives what it can.
ModelTraits read_traits(const Endpoint& model, const std::string& signature_key);

}  // namespace kilter
