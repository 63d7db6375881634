#include <numbers>

#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace kilter::engine {
namespace {

Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return either({(a * b) * c, (a * c) * b, (b * c) * a});
}

struct GeluPattern {
  static constexpr double kCubic = 0.044715;
  static constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

  Pattern x = any();
  Pattern by_erf = op("Erf", {either({x / std::numbers::sqrt2, x * (1 / std::numbers::sqrt2)})});
  Pattern cube = either({op("Pow", {x, 3}), (x * x) * x});
  Pattern by_tanh =
      op("Tanh", {either({(x + cube * kCubic) * kSlope, product(x, kSlope, product(x, x, kCubic) + 1)})});
  Pattern whole = product(x, either({by_erf, by_tanh}) + 1, 0.5);
};

ValueId gelu(Rewriter& graph, const Node& node) {
  static const GeluPattern pattern;
  if (node.type != "Mul") return kNoValue;
  const std::optional<Match> match = graph.find(pattern.whole, node.outputs[0]);
  if (!match) return kNoValue;
  const std::string approximate = (*match)[pattern.by_tanh] == kNoValue ? "none" : "tanh";
  return graph.builder(node).add("Gelu", {(*match)[pattern.x]}, {{"approximate", approximate}});
}

}  // namespace

void fuse_gelu(Graph& graph) { fuse(graph, {gelu}); }

}  // namespace kilter::engine
