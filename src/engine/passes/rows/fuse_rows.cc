#include <map>
#include <numeric>

#include "engine/ops/exact.h"
#include "engine/ops/replaced.h"
#include "engine/ops/shapes.h"
#include "engine/passes/passes.h"
#include "engine/passes/purity.h"
#include "engine/passes/rows/translate.h"

namespace kilter::engine {
namespace {

using Columns = RowWriter::Columns;

// A program gives every value columns of its own, which should stay in the cache.
constexpr int64_t kMaxColumns = 16'384;
constexpr size_t kMaxNodes = 512;

// On wider values than this, an operator's own loop costs more than its call.
constexpr int64_t kNarrow = 16;

class RowsOp final : public Op {
 public:
  RowsOp(kernels::RowProgram program, std::vector<ValueType> inputs, std::vector<ValueType> outputs)
      : program_(std::move(program)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        first_axis_(RowLayout::of(inputs_[0]).value().axis) {}

  void infer(Inference& node) const override {
    Dim rows;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!node.in(i).dims) continue;
      const Dims& promised = inputs_[i].dims.value();
      if (node.in(i).dtype != inputs_[i].dtype || node.dims(i).size() != promised.size())
        fail("its input {} must be {}, but is {}", i, type_of(inputs_[i].port()), type_of(node.in(i).port()));
      for (size_t axis = 0; axis < promised.size(); ++axis) unify(promised[axis], node.dims(i)[axis]);
      rows = unify(rows, node.dims(i)[RowLayout::of(inputs_[i]).value().axis]);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      node.outputs[i] = outputs_[i];
      node.outputs[i].dims.value()[RowLayout::of(outputs_[i]).value().axis] = rows;
    }
  }

  size_t scratch_bytes(const Call& call) const override { return program_.scratch_bytes(rows_of(call)); }

  void run(const Call& call) const override {
    program_.run(call.inputs.data(), call.outputs.data(), rows_of(call), call.scratch);
  }

 private:
  size_t rows_of(const Call& call) const { return call.in(0).shape()[first_axis_]; }

  kernels::RowProgram program_;
  std::vector<ValueType> inputs_;
  std::vector<ValueType> outputs_;
  size_t first_axis_;
};

// Writes nodes into one program, loading what none of them makes.
class Translation {
 public:
  Translation(const Graph& graph, std::span<const Node* const> producers)
      : graph_(&graph), producers_(producers) {}

  bool add(const Node& node) {
    const bool has_source = node.inputs.size() > 1 && node.inputs[1] != kNoValue;
    RowNode given{graph_, &node, has_source ? producers_[node.inputs[1]] : nullptr, &writer_};
    for (const ValueId id : node.inputs)
      given.inputs.push_back(id == kNoValue || graph_->types[id].contents ? Columns() : columns_of(id));
    const RowResults results = translate(given);
    if (results.size() != node.outputs.size()) return false;
    for (size_t i = 0; i < results.size(); ++i) {
      if (std::ssize(results[i]) != RowLayout::of(graph_->types[node.outputs[i]]).value().width) return false;
      values_[node.outputs[i]] = results[i];
    }
    return true;
  }

  Node finish(std::string name, std::vector<ValueId> outputs) && {
    for (size_t i = 0; i < outputs.size(); ++i)
      writer_.store(i, graph_->types[outputs[i]].dtype, values_.at(outputs[i]));
    auto op = std::make_shared<RowsOp>(std::move(writer_).finish(), types_of(inputs_), types_of(outputs));
    return {std::move(name), "kilter.RowProgram", 1, std::move(inputs_), std::move(outputs), {}, {},
            std::move(op)};
  }

 private:
  Columns columns_of(ValueId id) {
    if (!values_.contains(id)) {
      const ValueType& type = graph_->types[id];
      values_[id] = writer_.load(inputs_.size(), type.dtype, RowLayout::of(type).value().width);
      inputs_.push_back(id);
    }
    return values_[id];
  }

  std::vector<ValueType> types_of(std::span<const ValueId> ids) const {
    std::vector<ValueType> types;
    for (const ValueId id : ids) types.push_back(graph_->types[id]);
    return types;
  }

  const Graph* graph_;
  std::span<const Node* const> producers_;
  RowWriter writer_;
  std::map<ValueId, Columns> values_;
  std::vector<ValueId> inputs_;
};

// Gathers row-wise nodes until another node reads one of them, so that each connected part of what it
// has gathered can run where its last node stood.
class RowFuser {
 public:
  explicit RowFuser(Graph& graph)
      : graph_(&graph),
        producers_(graph.producers()),
        readers_(graph.reader_counts()),
        gathered_(graph.types.size()),
        replaced_(graph.nodes.size()) {}

  void run() {
    for (size_t i = 0; i < graph_->nodes.size(); ++i) {
      const Node& node = graph_->nodes[i];
      if (!is_row_wise(node)) {
        if (std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNoValue && gathered_[id]; }))
          close();
        continue;
      }
      open_.push_back(i);
      for (const ValueId id : node.outputs) gathered_[id] = true;
      columns_ += widest(node);
      if (columns_ > kMaxColumns || open_.size() == kMaxNodes) close();
    }
    close();
    if (fused_.empty()) return;
    std::vector<Node> nodes;
    for (size_t i = 0; i < graph_->nodes.size(); ++i) {
      if (!replaced_[i]) nodes.push_back(std::move(graph_->nodes[i]));
      if (const auto found = fused_.find(i); found != fused_.end()) nodes.push_back(std::move(found->second));
    }
    graph_->nodes = std::move(nodes);
  }

 private:
  bool is_variable(ValueId id) const { return id != kNoValue && !graph_->types[id].contents; }

  bool is_row_wise(const Node& node) const {
    const auto has_rows = [&](ValueId id) { return id != kNoValue && RowLayout::of(graph_->types[id]); };
    const auto can_read = [&](ValueId id) {
      return !is_variable(id) || (graph_->types[id].is_tensor() && has_rows(id));
    };
    return is_pure(node) && !is_exact(node) && std::ranges::all_of(node.outputs, has_rows) &&
           std::ranges::all_of(node.inputs, can_read) &&
           std::ranges::any_of(node.inputs, [&](ValueId id) { return is_variable(id); }) &&
           Translation(*graph_, producers_).add(node);
  }

  int64_t widest(const Node& node) const {
    int64_t width = 0;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (is_variable(id)) width = std::max(width, RowLayout::of(graph_->types[id]).value().width);
      }
    }
    return width;
  }

  // Nodes that share a value have the same rows, and no others are known to.
  std::map<size_t, std::vector<size_t>> connected_parts() const {
    std::vector<size_t> parents(open_.size());
    std::iota(parents.begin(), parents.end(), 0);
    const auto root_of = [&](size_t at) {
      while (parents[at] != at) at = parents[at] = parents[parents[at]];
      return at;
    };
    std::map<ValueId, size_t> first_users;
    for (size_t at = 0; at < open_.size(); ++at) {
      const Node& node = graph_->nodes[open_[at]];
      for (const ValueId id : node.inputs) {
        if (is_variable(id)) parents[root_of(first_users.try_emplace(id, at).first->second)] = at;
      }
      for (const ValueId id : node.outputs) first_users[id] = at;
    }
    std::map<size_t, std::vector<size_t>> parts;
    for (size_t at = 0; at < open_.size(); ++at) parts[root_of(at)].push_back(open_[at]);
    return parts;
  }

  // Wide elementwise layers of a network are left to their own loops, and a lone product to its tiles.
  bool pays(std::span<const size_t> part) const {
    size_t steps = 0;
    bool narrow = true;
    bool scores = false;
    for (const size_t i : part) {
      const Node& node = graph_->nodes[i];
      if (node.type.starts_with("ai.onnx.ml.Linear")) return true;
      steps += node.op->traits().view ? 0 : 1;
      narrow = narrow && widest(node) <= kNarrow;
      scores = scores || ml_row_rule(node.type) != nullptr || node.type.ends_with("MatMul") ||
               node.type.ends_with("Gemm");
    }
    return steps > 1 && (narrow || scores);
  }

  void fuse(std::span<const size_t> part) {
    Translation translation(*graph_, producers_);
    std::map<ValueId, uint32_t> inner_readers;
    for (const size_t i : part) {
      if (!translation.add(graph_->nodes[i])) return;
      for (const ValueId id : graph_->nodes[i].inputs) ++inner_readers[id];
    }
    std::vector<ValueId> outputs;
    std::string types;
    for (const size_t i : part) {
      const std::string& type = graph_->nodes[i].type;
      types += (types.empty() ? "" : " ") + type.substr(type.rfind('.') + 1);
      replaced_[i] = true;
      for (const ValueId id : graph_->nodes[i].outputs) {
        if (readers_[id] > inner_readers[id]) outputs.push_back(id);
      }
    }
    fused_[part.back()] = std::move(translation).finish(graph_->nodes[part.back()].name, std::move(outputs));
    fused_[part.back()].attributes.set(std::string(kReplacesAttribute), std::move(types));
  }

  void close() {
    for (const auto& [root, part] : connected_parts()) {
      if (pays(part)) fuse(part);
    }
    for (const size_t i : std::exchange(open_, {})) {
      for (const ValueId id : graph_->nodes[i].outputs) gathered_[id] = false;
    }
    columns_ = 0;
  }

  Graph* graph_;
  std::vector<const Node*> producers_;
  std::vector<uint32_t> readers_;
  std::vector<size_t> open_;
  int64_t columns_ = 0;
  std::vector<bool> gathered_;    // by value
  std::vector<bool> replaced_;    // by node
  std::map<size_t, Node> fused_;  // by the last node that it replaces
};

}  // namespace

void fuse_rows(Graph& graph) { RowFuser(graph).run(); }

}  // namespace kilter::engine
