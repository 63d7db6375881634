#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtimes/runner.h"

// Says where and why two networks differ on one feed.
namespace kilter::explain {

// One of the two targets.
struct Side {
  Target target;
  RunSettings settings;
  bool is_onnx = false;
  std::vector<std::string> input_names;  // in the signature's order
  std::vector<Value> feed;               // as its Runner was given it
};

// A pair of numeric outputs as they were compared: dequantised, and in the reference's layout.
struct ComparedOutput {
  std::string reference_name;
  std::string candidate_name;
  Tensor expected;  // of any numeric type
  Tensor found;     // its shape differs if that is the failure
  double rtol = 0;
  double atol = 0;
};

struct Mismatch {
  Side reference;
  Side candidate;
  std::vector<ComparedOutput> outputs;  // those that agree too
  size_t failing = 0;                   // which of them to explain

  // Runs the candidate on an altered copy of the reference's feed, paired as the first was, and gives a
  // `found` for each of `outputs`. It may throw. Without it there are no hints about inputs.
  std::function<std::vector<Tensor>(const std::vector<Value>&)> run_candidate;

  Path repro;           // the folder to write; empty for none
  double seconds = 60;  // no new experiment starts after this long
};

enum class Cause : uint8_t {
  kUnknown,
  kWeight,     // a stored value differs between the files
  kAttribute,  // so does an attribute
  kOperator,   // or the operator, or its version
  kWiring,     // a node reads other tensors, or the same in another order
  kGraph,      // the files compute a tensor differently in some other way
  kRuntime,    // the runtimes differ on one node
  kOptimiser,  // a runtime differs from itself without optimisations
  kPrecision,  // one file computes in a narrower type, or is quantised
  kRounding,   // the files mean the same, and rounding accounts for the difference
};

// "weight"
std::string_view name_of(Cause cause);

// How far an inner tensor is from the reference's, error carried from earlier nodes included.
struct LayerError {
  std::string node;
  std::string op;
  std::string tensor;
  double max_abs = 0;
  double relative = 0;  // the root mean square of the difference, over that of the reference
};

// The largest distance of each side's output from the float64 evaluation of its own file.
struct Float64Distances {
  double reference = 0;
  double candidate = 0;
};

struct FittingTolerance {
  double rtol = 0;
  double atol = 0;
};

// Sentences start in lower case, have no full stop, and are not wrapped.
struct Explanation {
  Cause cause = Cause::kUnknown;
  std::string summary;               // where and why, naming the node; empty if nothing was found
  std::vector<std::string> details;  // at most three more, to print below it
  std::vector<std::string> hints;    // changes that make the targets agree; they never make a pass
  std::string next_step;             // may be empty
  std::string node;                  // the candidate's; its first output if it has no name
  std::string op;
  std::optional<int> safe_level;  // for kOptimiser: the highest that agrees
  std::optional<Float64Distances> float64;
  std::optional<FittingTolerance> fitting;  // for kRounding and kPrecision
  std::vector<LayerError> layers;           // in the candidate's order
  std::vector<Path> written;                // the files in Mismatch::repro
  std::string repro_command;                // a command line that fails on them
  std::vector<std::string> notes;           // what could not be done, and why
};

// Never throws: a failure ends in `notes`. Models run in workers of their own, from temporary files.
Explanation explain(const Mismatch& mismatch);

// Throws unless `folder` is absent or empty. Call it before the work, so that the user hears at once.
void require_free_folder(const Path& folder);

}  // namespace kilter::explain
