#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/elements.h"
#include "engine/ops/trees.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace kilter::engine {
namespace {

using Reading = Forest::Reading;

// A matrix described as readings of another's columns.
struct Origin {
  struct Column {
    uint32_t index;
    Reading reading;
  };

  ValueId source;
  std::vector<Column> columns;
  std::optional<double> zero_band;
};

class Tracer {
 public:
  explicit Tracer(const Graph& graph) : match_(graph) {}

  // Absent unless `id` is a matrix of a known width.
  const std::optional<Origin>& trace(ValueId id, int depth = 0) {
    if (const auto known = traced_.find(id); known != traced_.end()) return known->second;
    constexpr int kMaxDepth = 32;
    constexpr int64_t kMaxWidth = 1 << 22;
    const std::optional<Dims>& dims = match_.type(id).dims;
    std::optional<Origin> origin;
    if (dims && dims->size() == 2 && (*dims)[1].known() && (*dims)[1].size <= kMaxWidth) {
      for (const auto rule :
           {&Tracer::widened, &Tracer::picked, &Tracer::joined, &Tracer::truncated, &Tracer::zeroed}) {
        if (!origin && depth < kMaxDepth) origin = (this->*rule)(id, depth + 1);
      }
      if (!origin) {
        origin = Origin{id};
        for (uint32_t i = 0; i < (*dims)[1].size; ++i) origin->columns.push_back({i, Reading::kPlain});
      }
    }
    return traced_[id] = std::move(origin);
  }

 private:
  // Cast(x) from float32 to float64
  std::optional<Origin> widened(ValueId id, int depth) {
    const Node* cast = match_.made_by(id, "Cast");
    if (cast == nullptr || match_.type(id).dtype != DType::kFloat64 ||
        match_.type(cast->inputs[0]).dtype != DType::kFloat32) {
      return std::nullopt;
    }
    return trace(cast->inputs[0], depth);
  }

  // Gather(x, constant, axis=1)
  std::optional<Origin> picked(ValueId id, int depth) {
    const Node* gather = match_.made_by(id, "Gather");
    if (gather == nullptr || !along_columns(*gather)) return std::nullopt;
    const std::optional<Tensor>& indices = match_.type(gather->inputs[1]).contents;
    const std::optional<Origin>& whole = trace(gather->inputs[0], depth);
    if (!indices || !whole) return std::nullopt;
    Origin origin{.source = whole->source, .zero_band = whole->zero_band};
    for (const int64_t index : to_vector<int64_t>(*indices)) {
      if (index < 0 || index >= std::ssize(whole->columns)) return std::nullopt;
      origin.columns.push_back(whole->columns[index]);
    }
    return origin;
  }

  // Concat(..., axis=1)
  std::optional<Origin> joined(ValueId id, int depth) {
    const Node* concat = match_.made_by(id, "Concat");
    if (concat == nullptr || !along_columns(*concat)) return std::nullopt;
    std::optional<Origin> origin;
    for (const ValueId input : concat->inputs) {
      const std::optional<Origin>& part = trace(input, depth);
      if (!part) return std::nullopt;
      if (!origin) origin = Origin{part->source};
      if (!origin->zero_band) origin->zero_band = part->zero_band;
      if (part->source != origin->source || (part->zero_band && part->zero_band != origin->zero_band)) {
        return std::nullopt;
      }
      origin->columns.insert(origin->columns.end(), part->columns.begin(), part->columns.end());
    }
    return origin;
  }

  // Sub(x, Mod(x, 1, fmod=1))
  std::optional<Origin> truncated(ValueId id, int depth) {
    const Node* sub = match_.made_by(id, "Sub");
    const Node* mod = sub == nullptr ? nullptr : match_.made_by(sub->inputs[1], "Mod");
    if (mod == nullptr || mod->inputs[0] != sub->inputs[0] || mod->attributes.get<int64_t>("fmod", 0) == 0 ||
        match_.scalar(mod->inputs[1]) != 1.0) {
      return std::nullopt;
    }
    return reread(sub->inputs[0], Reading::kTruncated, depth);
  }

  // Where(Greater(Abs(x), band), x, NaN)
  std::optional<Origin> zeroed(ValueId id, int depth) {
    const Node* where = match_.made_by(id, "Where");
    const Node* greater = where == nullptr ? nullptr : match_.made_by(where->inputs[0], "Greater");
    const Node* abs = greater == nullptr ? nullptr : match_.made_by(greater->inputs[0], "Abs");
    if (abs == nullptr || abs->inputs[0] != where->inputs[1]) return std::nullopt;
    const std::optional<double> band = match_.scalar(greater->inputs[1]);
    if (!band || !std::isnan(match_.scalar(where->inputs[2]).value_or(0))) return std::nullopt;
    std::optional<Origin> origin = reread(where->inputs[1], Reading::kZeroIsMissing, depth);
    if (origin) origin->zero_band = band;
    return origin;
  }

  // A split has one reading, so they cannot be stacked.
  std::optional<Origin> reread(ValueId id, Reading reading, int depth) {
    std::optional<Origin> origin = trace(id, depth);
    if (!origin) return std::nullopt;
    for (Origin::Column& column : origin->columns) {
      if (std::exchange(column.reading, reading) != Reading::kPlain) return std::nullopt;
    }
    return origin;
  }

  static bool along_columns(const Node& node) {
    const auto axis = node.attributes.get<int64_t>("axis", 0);
    return axis == 1 || axis == -1;
  }

  Matcher match_;
  std::unordered_map<ValueId, std::optional<Origin>> traced_;
};

}  // namespace

void fuse_tree_inputs(Graph& graph) {
  Tracer tracer(graph);
  for (Node& node : graph.nodes) {
    const auto* trees = dynamic_cast<const TreeOp*>(node.op.get());
    if (trees == nullptr) continue;
    const std::optional<Origin>& origin = tracer.trace(node.inputs[0]);
    if (!origin || origin->source == node.inputs[0]) continue;

    Forest forest = *trees->forest();
    forest.zero_band = origin->zero_band.value_or(0);
    for (Forest::Split& split : forest.splits) {
      const Origin::Column& column = origin->columns[split.feature];
      split.feature = column.index;
      split.reading = column.reading;
    }
    TreeHead head = trees->head();
    head.score_type = graph.types[node.outputs.back()].dtype;
    node.inputs[0] = origin->source;
    node.op = std::make_shared<TreeOp>(std::move(forest), std::move(head));
  }
}

}  // namespace kilter::engine
