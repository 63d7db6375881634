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

}  // namespace

void optimise(Graph& graph, int level) {
  for (const Pass& pass : kPasses) {
    if (pass.level > level) continue;
    pass.run(graph);
    with_context([&] { return fmt::format("the pass {} broke the graph", pass.name); },
                 [&] { verify(graph); });
  }
}

}  // namespace kilter::engine
