#include "explain/counterparts.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/floats.h"
#include "base/numbers.h"
#include "explain/distance.h"
#include "explain/file_difference.h"

namespace kilter::explain {
namespace {

// Up to this `error`, two tensors are taken for the same. Rounding adds up to it in a deep network.
constexpr double kSameValues = 1e-4;
constexpr int64_t kLeastTellingSize = 8;

using Nodes = std::vector<const Node*>;

// A few elements, to rule out most pairs without reading the rest.
std::vector<double> sample_of(const Tensor& tensor) {
  std::vector<double> sample(16);
  for (size_t i = 0; i < sample.size(); ++i) {
    const auto index = static_cast<int64_t>(i * 2654435761U % tensor.size());
    convert_numbers({tensor.dtype(), tensor.data(), index}, {DType::kFloat64, &sample[i]}, 1);
  }
  return sample;
}

bool may_be_close(const std::vector<double>& left, const std::vector<double>& right) {
  double largest = 0;
  double apart = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    largest = std::max(largest, std::abs(left[i]));
    apart = std::max(apart, std::abs(left[i] - right[i]));
  }
  return apart <= 100 * kSameValues * largest;
}

// Whether equal values would be more than a coincidence, as they are among shapes and masks.
bool is_telling(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || tensor.size() < kLeastTellingSize) return false;
  const std::vector<double> sample = sample_of(tensor);
  std::set<double> distinct;
  std::ranges::copy_if(sample, std::inserter(distinct, distinct.end()),
                       [](double value) { return !std::isnan(value); });
  return distinct.size() > 2;
}

// Whether the node casts one float to another, as a converter to float16 adds.
bool changes_precision(const Lab& lab, const Node& node) {
  const auto is_float = [&](const Names& names) {
    return names.size() == 1 && lab.trace.contains(names[0]) && is_floating(lab.trace.at(names[0]).dtype());
  };
  return node.op == "Cast" && is_float(node.inputs) && is_float(node.outputs);
}

class Matcher {
 public:
  Matcher(const Lab& reference, const Lab& candidate)
      : reference_(reference),
        candidate_(candidate),
        reference_nodes_(working_nodes(reference.graph(), cut_of(reference.graph(), reference.whole))),
        candidate_nodes_(working_nodes(candidate.graph(), cut_of(candidate.graph(), candidate.whole))),
        pairs_(pair_inputs(reference, candidate)) {}

  Counterparts match() {
    pairs_[candidate_.goal()] = reference_.goal();
    const bool same_file = &reference_.graph() == &candidate_.graph();
    if (same_file || names_are_kept()) pair_by_name();
    if (!same_file) {
      alike_ = have_the_same_operators();
      pair_by_value();
      pair_backward();
      pair_by_weights();
      pair_forward();
      pair_backward();
    }
    std::erase_if(pairs_, [&](const auto& pair) {
      return !candidate_.trace.contains(pair.first) || !reference_.trace.contains(pair.second);
    });
    return std::move(pairs_);
  }

 private:
  // Exporters number their tensors, so two exports share many names by accident.
  bool names_are_kept() const {
    int shared = 0;
    int alike = 0;
    for (const Node* node : candidate_nodes_) {
      const Node* other = reference_.graph().producer(node->outputs[0]);
      if (other == nullptr) continue;
      ++shared;
      alike += other->op == node->op ? 1 : 0;
    }
    return 2 * alike >= std::ssize(reference_nodes_) && shared - alike <= std::max(shared / 10, 2);
  }

  bool have_the_same_operators() const {
    std::map<std::string, int> surplus;
    for (const Node* node : reference_nodes_) ++surplus[node->op];
    for (const Node* node : candidate_nodes_) --surplus[node->op];
    surplus.erase("Cast");
    size_t unlike = 0;
    for (const auto& entry : surplus) unlike += std::abs(entry.second);
    return unlike <= 2 + reference_nodes_.size() / 20;
  }

  void pair_by_name() {
    for (const Node* node : candidate_nodes_) {
      for (const std::string& name : node->outputs) {
        if (reference_.graph().producers.contains(name)) pairs_.emplace(name, name);
      }
    }
  }

  double error_of(const std::string& own, const std::string& other) const {
    const auto left = reference_.trace.find(other);
    const auto right = candidate_.trace.find(own);
    if (left == reference_.trace.end() || right == candidate_.trace.end()) return kInfinity;
    return distance(left->second, right->second).error;
  }

  // A node that wrongly does nothing must not be paired with what the reference had before it.
  bool does_nothing(const Node& node, const Tensor& output) const {
    return std::ranges::any_of(node.inputs, [&](const std::string& name) {
      const auto input = candidate_.trace.find(name);
      return input != candidate_.trace.end() && input->second.shape() == output.shape() &&
             may_be_close(sample_of(input->second), sample_of(output)) &&
             distance(input->second, output).error <= kSameValues;
    });
  }

  void pair_by_value() {
    std::map<Shape, std::vector<std::pair<std::string, std::vector<double>>>> by_shape;
    for (const auto& [name, tensor] : reference_.trace) {
      if (is_telling(tensor)) by_shape[tensor.shape()].emplace_back(name, sample_of(tensor));
    }
    for (const Node* node : candidate_nodes_) {
      for (const std::string& name : node->outputs) {
        const auto own = candidate_.trace.find(name);
        if (own == candidate_.trace.end() || name == candidate_.goal() || !is_telling(own->second)) continue;
        if (pairs_.contains(name) && error_of(name, pairs_[name]) <= kSameValues) continue;
        if (does_nothing(*node, own->second)) continue;
        const std::vector<double> sample = sample_of(own->second);
        // A tensor and its copy are equally close, so the operator decides.
        std::pair<bool, double> best{true, kInfinity};
        for (const auto& [other, other_sample] : by_shape[own->second.shape()]) {
          if (!may_be_close(other_sample, sample)) continue;
          const Node* producer = reference_.graph().producer(other);
          const std::pair rank{producer == nullptr || producer->op != node->op, error_of(name, other)};
          if (rank.second > kSameValues || rank >= best) continue;
          best = rank;
          pairs_[name] = other;
        }
      }
    }
  }

  bool same_shapes(const std::string& own, const std::string& other) const {
    const auto left = reference_.trace.find(other);
    const auto right = candidate_.trace.find(own);
    return left == reference_.trace.end() || right == candidate_.trace.end() ||
           left->second.shape() == right->second.shape();
  }

  void pair_outputs(const Node& own, const Node& other) {
    for (size_t i = 0; i < std::min(own.outputs.size(), other.outputs.size()); ++i) {
      if (own.outputs[i].empty() || other.outputs[i].empty()) continue;
      if (alike_ || same_shapes(own.outputs[i], other.outputs[i]))
        pairs_.emplace(own.outputs[i], other.outputs[i]);
    }
  }

  // How well the inputs of two nodes go together. Negative if they cannot.
  int fit_of(const Names& own, const Names& other) const {
    int fit = 0;
    for (size_t i = 0; i < own.size(); ++i) {
      if (candidate_.graph().constants.contains(own[i]) != reference_.graph().constants.contains(other[i]))
        return -1;
      const Node* left = reference_.graph().producer(other[i]);
      const Node* right = candidate_.graph().producer(own[i]);
      const auto known = pairs_.find(own[i]);
      if (known != pairs_.end() && known->second == other[i]) fit += 4;
      if (left != nullptr && right != nullptr && left->op == right->op) ++fit;
      if (same_shapes(own[i], other[i])) ++fit;
    }
    return fit;
  }

  // Nodes that should give the same, and do the same, should read the same.
  void pair_backward() {
    for (const Node* node : std::views::reverse(candidate_nodes_)) {
      const auto paired =
          std::ranges::find_if(node->outputs, [&](const auto& name) { return pairs_.contains(name); });
      const Node* other =
          paired == node->outputs.end() ? nullptr : reference_.graph().producer(pairs_[*paired]);
      if (other != nullptr && other->op != node->op) {
        if (changes_precision(candidate_, *node)) {
          if (candidate_.graph().producers.contains(node->inputs[0]))
            pairs_.emplace(node->inputs[0], pairs_[*paired]);
        } else if (changes_precision(reference_, *other)) {
          other = reference_.graph().producer(other->inputs[0]);
        }
      }
      if (other == nullptr || other->op != node->op || other->inputs.size() != node->inputs.size()) continue;
      if (!alike_ && !do_the_same(reference_.graph(), *other, candidate_.graph(), *node)) continue;
      Names inputs = other->inputs;
      const Names reversed(inputs.rbegin(), inputs.rend());
      if (commutes(*node) && fit_of(node->inputs, reversed) > fit_of(node->inputs, inputs)) inputs = reversed;
      if (fit_of(node->inputs, inputs) < 0) continue;
      pair_outputs(*node, *other);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const std::string& own = node->inputs[i];
        const bool is_computed =
            candidate_.graph().producers.contains(own) && !candidate_.graph().constants.contains(own);
        if (is_computed && !inputs[i].empty() && (alike_ || same_shapes(own, inputs[i])))
          pairs_.emplace(own, inputs[i]);
      }
    }
  }

  // Nodes that read the same, and do the same, should give the same.
  void pair_forward() {
    std::map<Names, Nodes> by_inputs;
    const auto key_of = [](const Graph& graph, const Node& node, const auto& translate) {
      Names key;
      for (const std::string& name : node.inputs) {
        if (!name.empty() && !graph.constants.contains(name)) key.push_back(translate(name));
      }
      if (commutes(node)) std::ranges::sort(key);
      key.push_back(node.op);
      return key;
    };
    for (const Node* node : reference_nodes_)
      by_inputs[key_of(reference_.graph(), *node, std::identity())].push_back(node);
    const auto translate = [&](const std::string& name) { return pairs_.contains(name) ? pairs_[name] : ""; };
    for (const Node* node : candidate_nodes_) {
      for (const Node* other : by_inputs[key_of(candidate_.graph(), *node, translate)]) {
        if (do_the_same(reference_.graph(), *other, candidate_.graph(), *node)) pair_outputs(*node, *other);
      }
      if (changes_precision(candidate_, *node) && pairs_.contains(node->inputs[0])) {
        pairs_.emplace(node->outputs[0], pairs_[node->inputs[0]]);
      }
    }
  }

  // A trained weight marks its node, whatever an exporter has named or built around it.
  void pair_by_weights() {
    const auto by_weight = [](const Graph& graph, const Nodes& nodes) {
      std::map<std::pair<std::string, size_t>, Nodes> readers;
      for (const Node* node : nodes) {
        for (const std::string& name : node->inputs) {
          const auto stored = graph.stored.find(name);
          if (stored == graph.stored.end() || !is_telling(stored->second)) continue;
          const std::string_view start(stored->second.data<char>(),
                                       std::min<size_t>(stored->second.byte_size(), 1024));
          readers[{node->op, std::hash<std::string_view>{}(start)}].push_back(node);
        }
      }
      return readers;
    };
    auto others = by_weight(reference_.graph(), reference_nodes_);
    for (const auto& [key, own] : by_weight(candidate_.graph(), candidate_nodes_)) {
      if (own.size() == 1 && others[key].size() == 1) pair_outputs(*own[0], *others[key][0]);
    }
  }

  const Lab& reference_;
  const Lab& candidate_;
  Nodes reference_nodes_;
  Nodes candidate_nodes_;
  Counterparts pairs_;
  bool alike_ = false;  // whether one graph is the other with a few changes
};

}  // namespace

Counterparts pair_inputs(const Lab& reference, const Lab& candidate) {
  Counterparts pairs;
  std::set<std::string> used;
  for (const bool by_name : {true, false}) {
    for (const auto& [name, tensor] : candidate.whole.given) {
      for (const auto& [other, value] : reference.whole.given) {
        if (pairs.contains(name) || used.contains(other) || (by_name && name != other)) continue;
        const double rounding = std::max(epsilon_of(tensor.dtype()), epsilon_of(value.dtype()));
        if (distance(value, tensor).error > rounding) continue;
        pairs[name] = other;
        used.insert(other);
      }
    }
  }
  return pairs;
}

Counterparts find_counterparts(const Lab& reference, const Lab& candidate) {
  return Matcher(reference, candidate).match();
}

}  // namespace kilter::explain
