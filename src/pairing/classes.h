#pragma once

#include <vector>

#include "pairing/output_pairing.h"
#include "pairing/slot.h"

// An answer as a list of outputs, with what classifiers need to be compared.
namespace kilter {

struct Output {
  Slot slot;
  Value value;  // a sequence of maps has become a table
  bool is_label = false;
};

struct Outputs {
  std::vector<Output> list;
  Tensor classes;  // that the columns of its tables stand for, if known
};

Outputs outputs_of(const Endpoint& endpoint, const Answer& answer);

// Labels the likeliest class as `other` would, if `outputs` is only a table of scores.
void add_implied_label(Outputs& outputs, const Outputs& other);

// Puts columns that stand for the classes `from` in the order of `to`, if those are the same classes.
bool reorder_columns(Tensor& table, const Tensor& from, const Tensor& to);

// Of a table; 1 for a vector, and 0 for any other rank.
int64_t width_of(const Tensor& tensor);

// 1 where two tensors of labels or text differ, and 0 elsewhere.
std::vector<double> flips_between(const Tensor& reference, const Tensor& candidate);

}  // namespace kilter
