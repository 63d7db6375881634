#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/feature_rules.h"
#include "check/traits.h"
#include "data/row_source.h"
#include "kilter/error.h"
#include "kilter/forest_formula.h"
#include "pairing/input_pairing.h"
#include "pairing/output_pairing.h"
#include "runtimes/runner.h"

namespace kilter {

// A target, with what is known of its model. One that fails keeps its error, and the others go on.
struct Subject {
  Target target;
  std::optional<Runner> runner;      // absent once it has failed
  std::unique_ptr<RowSource> saved;  // outputs from a file, in place of a runner
  std::string error;
  Endpoint endpoint;
  InputPairing inputs;
  ModelTraits traits;
  std::shared_ptr<const Forest> forest;         // the trees that read its input, if any
  std::function<ForestFormula()> read_formula;  // empty unless it is a tree model
  bool scores_rows = false;                     // a forest or a classical pipeline, as opposed to a network
  bool narrows_input = false;
  bool implies_label = false;
  FeatureRules rules;  // of an RSMTool model
  Tensor classes;
  std::string variant;  // in a check against itself, how it differs from the first subject: "level 0"
  Tensor likely_rows;   // like those that it was fitted on, if it can tell
  bool takes_nan = true;
  bool takes_infinity = true;

  bool alive() const { return runner || saved; }
  const Signature& signature() const { return endpoint.signature; }
  bool takes_float32() const;

  Feed own_inputs(const Feed& data) const { return inputs.convert(data); }
  Answer answer(std::vector<Value> values) const;

  // Runs it on the shared feed. Throws if it has no runner.
  Answer run(const Feed& data);

  void drop(std::string reason);

  // Calls work(runner) if it has one.
  template <class Work>
  void attempt(const Work& work) {
    try {
      if (runner) work(*runner);
    } catch (const Error& failure) {
      drop(failure.what());
    }
  }
};

// The first that has a runner, and so the one whose inputs the data is for. Null if there is none.
const Subject* first_running(const std::vector<Subject>& subjects);

// How many rows to hand to a model at once: enough to hide the cost of a request, in little memory.
int64_t chunk_rows(const std::vector<Shape>& shapes);

}  // namespace kilter
