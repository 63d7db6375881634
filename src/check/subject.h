#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "check/pairing.h"
#include "kilter/error.h"
#include "kilter/forest.h"
#include "runtimes/runner.h"

namespace kilter {

// A target, with what is known of its model. One that fails keeps its error, and the others go on.
struct Subject {
  Target target;
  std::optional<Runner> runner;  // absent once it has failed
  std::string error;
  std::shared_ptr<const Forest> forest;  // the trees that read its input, if any
  bool scores_rows = false;              // a forest or a classical pipeline, as opposed to a network
  bool narrows_input = false;
  bool implies_label = false;
  Tensor classes;
  std::vector<size_t> input_order;  // for each of its inputs, which of the data's tensors it takes

  bool alive() const { return runner.has_value(); }
  const Signature& signature() const { return runner.value().signature(); }
  bool takes_float32() const;

  Feed own_inputs(const Feed& data) const;
  Answer answer(std::vector<Value> values) const;

  // Calls work(runner) if it is alive.
  template <class Work>
  void attempt(const Work& work) {
    try {
      if (runner) work(*runner);
    } catch (const Error& failure) {
      error = failure.what();
      runner.reset();
    }
  }
};

// Null if every one has failed.
const Subject* first_alive(const std::vector<Subject>& subjects);

// How many rows to hand to a model at once: enough to hide the cost of a request, in little memory.
int64_t chunk_rows(const std::vector<Shape>& shapes);

}  // namespace kilter
