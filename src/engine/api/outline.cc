#include "base/file.h"
#include "engine/import/import.h"
#include "engine/ops/trees.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "kilter/program.h"

namespace kilter {
namespace {

// Some converters spread one forest over several nodes and add up their outputs.
void append(const Forest& part, Forest& whole) {
  const auto splits = static_cast<Forest::Child>(whole.splits.size());
  const auto leaves = static_cast<Forest::Child>(whole.leaf_count());
  const auto moved = [&](Forest::Child child) {
    return Forest::is_leaf(child) ? child - leaves : child + splits;
  };
  for (const Forest::Child root : part.roots) whole.roots.push_back(moved(root));
  for (Forest::Split split : part.splits) {
    split.left = moved(split.left);
    split.right = moved(split.right);
    split.set += static_cast<uint32_t>(whole.sets.size());
    whole.splits.push_back(split);
  }
  for (uint32_t leaf = 0; leaf < part.leaf_count(); ++leaf) whole.add_leaf(part.votes_of(leaf));
  whole.sets.insert(whole.sets.end(), part.sets.begin(), part.sets.end());
  whole.targets = std::max(whole.targets, part.targets);
  whole.zero_band = std::max(whole.zero_band, part.zero_band);
}

Outline outline_of(engine::Model model) {
  engine::Graph& graph = model.graph;
  engine::optimise(graph, 2);
  const engine::Matcher match(graph);
  Outline outline{.signature = std::move(model.signature)};
  std::shared_ptr<Forest> whole;
  for (const engine::Node& node : graph.nodes) {
    const auto* trees = dynamic_cast<const engine::TreeOp*>(node.op.get());
    if (trees == nullptr) continue;
    outline.has_trees = true;
    if (trees->head().classifies()) outline.classes = trees->head().classes;

    engine::ValueId source = node.inputs[0];
    const engine::Node* cast = match.made_by(source, "Cast");
    const bool narrows = cast != nullptr && match.type(source).dtype == DType::kFloat32 &&
                         match.type(cast->inputs[0]).dtype == DType::kFloat64;
    if (narrows) source = cast->inputs[0];
    if (graph.inputs != std::vector{source}) continue;
    outline.narrows_input = outline.narrows_input || narrows;
    if (whole) {
      append(*trees->forest(), *whole);
    } else {
      whole = std::make_shared<Forest>(*trees->forest());
    }
  }
  outline.forest = whole;
  return outline;
}

}  // namespace

Outline read_outline(const std::filesystem::path& path) {
  const InputFile file(path);
  return with_context([&] { return path.string(); }, [&] { return outline_of(engine::import_file(file)); });
}

}  // namespace kilter
