#include "explain/suspects.h"

#include <algorithm>

#include "base/elements.h"

namespace kilter::explain {
namespace {

bool can_stand_for(const Tensor& reference, const Tensor& candidate) {
  return reference.dtype() == candidate.dtype() ||
         (is_floating(reference.dtype()) && is_floating(candidate.dtype())) ||
         (bits_of(reference.dtype()) >= 32 && bits_of(candidate.dtype()) >= 32 &&
          !is_floating(reference.dtype()) && !is_floating(candidate.dtype()) &&
          reference.dtype() != DType::kString && candidate.dtype() != DType::kString);
}

DType coarsest_in(const Lab& lab, const Cut& cut) {
  DType coarsest = DType::kFloat64;
  for (const size_t index : cut.nodes) {
    const Node& node = lab.graph().nodes[index];
    for (const Names* names : {&node.reads, &node.outputs}) {
      for (const std::string& name : *names) {
        const Tensors& tensors = lab.graph().stored.contains(name) ? lab.graph().stored : lab.trace;
        const auto found = tensors.find(name);
        if (found == tensors.end() || !is_widened(found->second.dtype())) continue;
        if (epsilon_of(found->second.dtype()) > epsilon_of(coarsest)) coarsest = found->second.dtype();
      }
    }
  }
  return coarsest;
}

bool quantises(const Graph& graph, const Cut& cut) {
  return std::ranges::any_of(cut.nodes, [&](size_t index) { return quantises(graph.nodes[index]); });
}

// A value that lies on the edge between two steps may fall to either.
bool is_rounded_to_a_step(const Suspect& suspect) {
  constexpr int64_t kOneIn = 50;
  return explain::quantises(*suspect.node) && !is_floating(suspect.found.dtype()) &&
         suspect.local.max_abs <= 1 && suspect.local.count <= suspect.found.size() / kOneIn;
}

class Search {
 public:
  Search(const Lab& reference, const Lab& candidate)
      : reference_(reference), candidate_(candidate), pairs_(find_counterparts(reference, candidate)) {
    std::erase_if(pairs_, [&](const auto& pair) {
      return pair.first != candidate.goal() &&
             !can_stand_for(expected(pair.first), candidate.trace.at(pair.first));
    });
    for (const auto& [name, other] : pairs_)
      carried_[name] = distance(expected(name), candidate.trace.at(name));
  }

  Lineup run(double observed_error) {
    Lineup lineup;
    const double noise = noise_of(DType::kFloat32);
    const std::set<std::string> tainted = leading_to_output(std::min(observed_error / 100, noise));
    Names watched;
    for (const Node* node : working_nodes(candidate_.graph(), cut_of(candidate_.graph(), candidate_.whole))) {
      for (const std::string& name : node->outputs) {
        if (!pairs_.contains(name)) continue;
        if (tainted.contains(name)) watched.push_back(name);
        const Distance& carried = carried_.at(name);
        if (is_floating(expected(name).dtype()))
          lineup.layers.push_back({node->name, node->op, name, carried.max_abs, carried.relative});
      }
    }
    choose_edges(tainted, noise);
    Tensors alone;
    try {
      if (!watched.empty()) alone = candidate_.run({watched, forced()});
      lineup.isolated = true;
    } catch (const Error&) {
      // After a fault that changes a shape, the reference's tensors no longer fit.
      alone = candidate_.trace;
    }
    for (const std::string& name : watched) {
      if (std::optional<Suspect> suspect = suspect_at(name, alone.at(name)))
        lineup.suspects.push_back(std::move(*suspect));
    }
    return lineup;
  }

 private:
  const Tensor& expected(const std::string& name) const { return reference_.trace.at(pairs_.at(name)); }

  // A difference that is gone again by a later tensor does no harm, or comes of a wrong pair.
  std::set<std::string> leading_to_output(double agreeing_error) const {
    std::set<std::string> tainted;
    Names waiting{candidate_.goal()};
    while (!waiting.empty()) {
      const std::string name = std::move(waiting.back());
      waiting.pop_back();
      if (carried_.contains(name) && carried_.at(name).error <= agreeing_error) continue;
      const Node* node = candidate_.graph().producer(name);
      if (node == nullptr || candidate_.whole.given.contains(name) || !tainted.insert(name).second) continue;
      waiting.insert(waiting.end(), node->reads.begin(), node->reads.end());
    }
    return tainted;
  }

  void choose_edges(const std::set<std::string>& tainted, double noise) {
    reference_edges_.given = reference_.whole.given;
    candidate_edges_.given = candidate_.whole.given;
    for (const auto& [name, other] : pairs_) {
      const Tensor& own = candidate_.trace.at(name);
      if (name == candidate_.goal() || expected(name).shape() != own.shape()) continue;
      if (!tainted.contains(name) && carried_.at(name).error > noise) continue;
      reference_edges_.given[other] = expected(name);
      candidate_edges_.given[name] = cast_to(expected(name), own.dtype());
    }
  }

  // Shapes and indices that agree are left to be computed, as some runtimes must know them beforehand.
  Tensors forced() const {
    Tensors given = candidate_edges_.given;
    std::erase_if(given, [&](const auto& entry) {
      return !candidate_.whole.given.contains(entry.first) && !is_floating(entry.second.dtype()) &&
             carried_.at(entry.first).count == 0;
    });
    return given;
  }

  static Piece trimmed(const Piece& edges, const Cut& cut) {
    Piece piece{edges.outputs};
    for (const std::string& name : cut.inputs) piece.given[name] = edges.given.at(name);
    return piece;
  }

  // A node that only the candidate has reads a tensor with the same counterpart as its own output.
  Cut candidate_region(const std::string& name) {
    candidate_edges_.outputs = {name};
    Tensors lifted;
    for (;;) {
      Cut cut = cut_of(candidate_.graph(), candidate_edges_);
      const auto twin = std::ranges::find_if(cut.inputs, [&](const std::string& input) {
        return !candidate_.whole.given.contains(input) && pairs_.at(input) == pairs_.at(name);
      });
      if (twin == cut.inputs.end()) {
        candidate_edges_.given.merge(lifted);
        return cut;
      }
      lifted.insert(candidate_edges_.given.extract(*twin));
    }
  }

  bool same_source(const std::string& other, const std::string& name) const {
    const auto value = reference_.trace.find(other);
    if (!pairs_.contains(name) || value == reference_.trace.end()) return false;
    return pairs_.at(name) == other ||
           distance(value->second, expected(name)).error <= epsilon_of(candidate_.trace.at(name).dtype());
  }

  std::optional<Suspect> suspect_at(const std::string& name, const Tensor& found) {
    Suspect suspect{.expected = expected(name), .found = found, .node = candidate_.graph().producer(name)};
    suspect.local = distance(suspect.expected, found);
    const double least = epsilon_of(found.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
    if (suspect.local.error <= 4 * least) return std::nullopt;

    reference_edges_.outputs = {pairs_.at(name)};
    const Region right{candidate_.graph(), candidate_region(name)};
    const Region left{reference_.graph(), cut_of(reference_.graph(), reference_edges_)};
    suspect.reference = trimmed(reference_edges_, left.cut);
    suspect.candidate = trimmed(candidate_edges_, right.cut);
    for (const std::string& input : right.cut.inputs) {
      if (pairs_.contains(input)) suspect.inputs[input] = pairs_.at(input);
    }
    if (&left.graph != &right.graph) {
      suspect.difference = compare_regions(
          left, right, [&](const auto& other, const auto& own) { return same_source(other, own); });
    }
    if (suspect.difference && suspect.difference->node != nullptr) suspect.node = suspect.difference->node;
    note_precision(left, right, suspect);
    const bool stands_out =
        suspect.local.error > noise_of(suspect.coarsest) && !is_rounded_to_a_step(suspect);
    if (!stands_out && !suspect.is_definite() && suspect.narrowing.empty()) return std::nullopt;
    return suspect;
  }

  void note_precision(const Region& left, const Region& right, Suspect& suspect) const {
    const DType expected_type = coarsest_in(reference_, left.cut);
    const DType found_type = coarsest_in(candidate_, right.cut);
    const bool candidate_is_coarser = epsilon_of(found_type) > epsilon_of(expected_type);
    suspect.coarsest = candidate_is_coarser ? found_type : expected_type;
    const bool candidate_quantises = quantises(right.graph, right.cut);
    suspect.quantised = candidate_quantises != quantises(left.graph, left.cut);
    if (suspect.quantised) {
      suspect.narrowing = fmt::format("the {} is quantised", candidate_quantises ? "candidate" : "reference");
    } else if (expected_type != found_type && bits_of(suspect.coarsest) == 16) {
      suspect.narrowing =
          fmt::format("the {} computes in {}", candidate_is_coarser ? "candidate" : "reference",
                      name_of(suspect.coarsest));
    }
  }

  const Lab& reference_;
  const Lab& candidate_;
  Counterparts pairs_;
  std::map<std::string, Distance> carried_;
  Piece reference_edges_;  // where regions end
  Piece candidate_edges_;
};

}  // namespace

bool Suspect::is_definite() const {
  if (!difference || difference->cause == Cause::kGraph) return false;
  // A quantiser changes operators and wiring by design.
  return !quantised || difference->cause == Cause::kAttribute;
}

Lineup find_suspects(const Lab& reference, const Lab& candidate, double observed_error) {
  return Search(reference, candidate).run(observed_error);
}

}  // namespace kilter::explain
