#pragma once

#include <optional>
#include <string>

#include "explain/counterparts.h"
#include "explain/distance.h"
#include "explain/lab.h"

namespace kilter::explain {

// A piece of one side's graph, and the runtime for it.
struct Trial {
  const Lab* model = nullptr;
  const Lab* runtime = nullptr;
  Piece piece;
  std::optional<int> level;
};

// The least that is known to differ. Each piece has one output.
struct Culprit {
  Trial reference;
  Trial candidate;
  Counterparts inputs;
};

// What the steps of one explanation share.
struct Inquiry {
  Lab reference;
  Lab candidate;
  ComparedOutput output;
  Distance observed;  // between its two sides
  Explanation& result;
  std::optional<Culprit> culprit;

  bool has_one_file() const { return &reference.graph() == &candidate.graph(); }

  // "ONNX Runtime", or "the candidate" if both sides run on it.
  std::string name_of(const Lab& lab) const {
    const bool is_unique = reference.side().target.runtime != candidate.side().target.runtime;
    return is_unique ? std::string(lab.runtime_title()) : "the " + std::string(lab.role());
  }
};

// What the search for a node found, when it blames none.
struct Acquittal {
  bool complete = false;    // whether every node was compared given the same inputs, and cleared
  std::string amplifier;    // the title of a node that is ill-conditioned on these inputs
  std::string narrowing;    // "the candidate computes in float16", if the files differ so
  bool quantised = false;   // if that is how they differ
  std::string lossiest;     // a sentence on the node that loses most by it
  double largest_loss = 0;  // as a share of its output
};

// Finds the first node that differs given the same inputs, and fills in the result. Both labs must have
// traces. Unless `judge_output`, the last node is not blamed, as check compared its output in another form.
std::optional<Acquittal> blame_node(Inquiry& inquiry, bool judge_output);

// If `suspect` agrees with the other side at a lower level, finds the nodes and fills in the result. One
// without levels is blamed only if `hidden`, which says that exposing inner tensors made it agree.
bool blame_optimiser(Inquiry& inquiry, const Lab& suspect, bool hidden);

// With no node to blame: tells rounding from a real difference, and fills in the result.
void weigh_rounding(Inquiry& inquiry, const Acquittal& acquittal);

// Writes the culprit as an ONNX test folder.
void write_repro(const Inquiry& inquiry, const Path& folder);

}  // namespace kilter::explain
