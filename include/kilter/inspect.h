#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kilter/program.h"

namespace kilter {

struct InspectOptions {
  CompileOptions compile;
  // Gives a shape for each input; those of sequences and maps are ignored. Without it, open dimensions are 1.
  std::function<std::vector<Shape>(const std::vector<Port>& inputs)> choose_shapes;
  // Whether to fill Inspection::stages.
  bool keep_graphs = false;
};

// The graph after import, or after one pass.
struct Stage {
  std::string name;
  size_t node_count = 0;  // bodies included
  std::string graph;      // as text; empty if it is that of the stage before
};

// What one call with given shapes takes.
struct CallCost {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string refusal;  // if the model cannot take these shapes: why. There are then no figures

  // Two for each multiply-add of matrix products and convolutions. Of an If, the cheaper branch counts.
  std::optional<double> flops;
  // Nodes that `flops` may leave out: loops, branches, and those with open shapes or no native operator.
  size_t uncounted_nodes = 0;

  // A session's memory for intermediate values, but for those of bodies and those whose size depends on
  // data. Absent if the model cannot run.
  std::optional<size_t> arena_bytes;
  // False if the passes were left out, as they would have read over 1 GiB of weights.
  bool optimised = true;
};

struct Inspection {
  ModelInfo info;
  Signature signature;
  std::map<std::string, size_t> operator_counts;  // with bodies, and with local functions inlined
  int64_t parameter_count = 0;                    // the elements of initializers and Constant nodes
  size_t parameter_bytes = 0;
  std::vector<FallbackRegion> fallback_regions;
  std::vector<LackingNode> lacking;  // nodes that nothing can run
  std::string why_no_fallback;       // if there are any
  CallCost cost;
  std::vector<Stage> stages;
};

// Describes a model without running it, also one that cannot be run. Throws if the file is invalid.
Inspection inspect(const std::filesystem::path& path, const InspectOptions& options = {});

}  // namespace kilter
