#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pairing/axis_map.h"
#include "pairing/rules.h"

namespace kilter {

// What one target gave for one feed.
struct Answer {
  std::vector<std::string> names;
  std::vector<Value> values;
  Tensor classes;              // if the model names them
  bool implies_label = false;  // a classifier that gives probabilities alone
};

// The same output from both sides, value by value: dequantised, and in the reference's layout. Labels and
// text are 0 in the reference, and 1 in the candidate where they differ.
struct OutputPair {
  std::string name;  // the reference's
  bool is_label = false;
  std::vector<double> reference;
  std::vector<double> candidate;
  Shape shape;
  std::string candidate_name;
  DType reference_dtype = DType::kUndefined;  // as stored
  DType candidate_dtype = DType::kUndefined;
  double step = 0;  // the largest scale of either side, or 0 if neither is quantised
  // The real values that every quantised side can hold, if there is one.
  std::optional<std::pair<double, double>> representable;
  std::optional<size_t> channel_axis;  // of `shape`, if the two layouts show it
};

struct Pairing {
  std::vector<OutputPair> pairs;
  std::string mismatch;  // if not empty: why the answers cannot be the same, whatever the pairs show
  std::vector<std::string> extra;  // outputs that only the candidate has
};

struct Outputs;

// Sets one endpoint's outputs beside another's. Names, types and the shapes of the first two answers decide
// how, once and for all. Values never do.
class OutputPairing {
 public:
  OutputPairing() = default;
  OutputPairing(Endpoint reference, Endpoint candidate, PairRules rules = {});

  // Throws if names and types leave a choice. The tolerance is for two probabilities that must add up to 1,
  // where the other side gives only the second.
  Pairing pair(const Answer& reference, const Answer& candidate, double rtol = 1e-5, double atol = 1e-5);

  // After pair(), one for each output that is renamed, rearranged or dequantised: "output y = Identity".
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  // For one of the reference's outputs.
  struct Link {
    std::optional<size_t> candidate;
    AxisMap transposition;  // from the candidate's axes to the reference's
  };

  void link(const Outputs& references, const Outputs& candidates);

  Endpoint reference_;
  Endpoint candidate_;
  PairRules rules_;
  std::vector<Link> links_;
  size_t candidate_count_ = 0;
  std::vector<std::string> lines_;
};

}  // namespace kilter
