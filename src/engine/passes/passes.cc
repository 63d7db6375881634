#include "engine/passes/passes.h"

#include <array>

namespace kilter::engine {
namespace {

struct Pass {
  std::string_view name;
  int level;
  void (*run)(Graph&);
};

constexpr std::array kPasses{
    Pass{"fold_constants", 1, fold_constants},
    Pass{"bypass_copies", 1, bypass_copies},
    Pass{"fuse_tree_inputs", 2, fuse_tree_inputs},
    Pass{"remove_dead_code", 1, remove_dead_code},
};

void run_nested(const Pass& pass, Graph& graph) {
  for (Node& node : graph.nodes) {
    for (Graph& body : node.bodies) run_nested(pass, body);
  }
  pass.run(graph);
}

}  // namespace

void optimise(Graph& graph, int level, const PassObserver& observer) {
  for (const Pass& pass : kPasses) {
    if (pass.level > level) continue;
    run_nested(pass, graph);
    with_context([&] { return fmt::format("the pass {} broke the graph", pass.name); },
                 [&] { verify(graph); });
    if (observer) observer(pass.name, graph);
  }
}

}  // namespace kilter::engine
