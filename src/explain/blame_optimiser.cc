#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "explain/file_difference.h"
#include "explain/inquiry.h"

namespace kilter::explain {
namespace {

// Finds the fewest nodes on which a runtime differs from itself. Only the tensors at the edge of a run of
// nodes are exposed, so the optimiser is free to rewrite what lies inside.
class Narrower {
 public:
  // The runtime is right at `safe_level`; without one, when every tensor is exposed.
  Narrower(const Lab& lab, std::optional<int> safe_level, double least_error)
      : lab_(lab),
        sound_(lab),
        safe_level_(safe_level),
        least_error_(least_error),
        nodes_(working_nodes(lab.graph(), cut_of(lab.graph(), lab.whole))) {}

  // The least piece found so far, which is of use even if time runs out.
  const std::optional<Piece>& best() const { return best_; }

  void narrow() {
    if (safe_level_) {
      Names exposed;
      for (const auto& entry : lab_.trace) {
        if (!lab_.whole.given.contains(entry.first)) exposed.push_back(entry.first);
      }
      for (auto& [name, tensor] : lab_.run({exposed, lab_.whole.given}, safe_level_))
        sound_.trace[name] = tensor;
    }
    if (!differs(lab_.whole)) return;
    // A cut through the faulty pattern hides it, as does one before it, so both ends can be bisected.
    size_t low = 0;
    for (size_t high = nodes_.size(); high - low > 1;) {
      const size_t middle = (low + high) / 2;
      (differs({leaving(middle), lab_.whole.given}) ? high : low) = middle;
    }
    nodes_ = working_nodes(lab_.graph(), cut_of(lab_.graph(), *best_));
    const Names outputs = best_->outputs;
    low = 0;
    for (size_t high = nodes_.size(); high - low > 1;) {
      const size_t middle = (low + high) / 2;
      (differs({outputs, known_before(middle)}) ? low : high) = middle;
    }
    drop_side_branches();
  }

 private:
  // The tensors of the first `count` nodes that the rest read.
  Names leaving(size_t count) const {
    std::set<std::string> read;
    for (size_t i = count; i < nodes_.size(); ++i)
      read.insert(nodes_[i]->reads.begin(), nodes_[i]->reads.end());
    Names names;
    for (size_t i = 0; i < count; ++i) {
      std::ranges::copy_if(nodes_[i]->outputs, std::back_inserter(names), [&](const std::string& name) {
        return read.contains(name) && !lab_.graph().containers.contains(name);
      });
    }
    return names;
  }

  void give_outputs(const Node& node, Tensors& given) const {
    for (const std::string& name : node.outputs) {
      if (sound_.trace.contains(name)) given[name] = sound_.trace.at(name);
    }
  }

  Tensors known_before(size_t count) const {
    Tensors given = lab_.whole.given;
    for (size_t i = 0; i < count; ++i) give_outputs(*nodes_[i], given);
    return given;
  }

  // A run of nodes in the file's order may hold some of other branches.
  void drop_side_branches() {
    constexpr size_t kMostTries = 12;
    const std::vector<const Node*> nodes = working_nodes(lab_.graph(), cut_of(lab_.graph(), *best_));
    for (size_t i = 1; i + 1 < nodes.size() && i <= kMostTries; ++i) {
      Piece piece = *best_;
      give_outputs(*nodes[i], piece.given);
      differs(piece);
    }
  }

  bool differs(const Piece& piece) {
    if (piece.outputs.empty()) return false;
    const auto is_known = [&](const std::string& name) { return sound_.trace.contains(name); };
    const bool needs_run = safe_level_ && !std::ranges::all_of(piece.outputs, is_known);
    const Tensors expected = needs_run ? lab_.run(piece, safe_level_) : sound_.trace;
    const Tensors found = lab_.run(piece);
    for (const std::string& name : piece.outputs) {
      if (!expected.contains(name)) continue;
      const Tensor& sound = expected.at(name);
      if (distance(sound, found.at(name)).error <= std::max(least_error_, noise_of(sound.dtype()))) continue;
      best_ = {{name}, piece.given};
      return true;
    }
    return false;
  }

  const Lab& lab_;
  Lab sound_;
  std::optional<int> safe_level_;
  double least_error_;
  std::vector<const Node*> nodes_;
  std::optional<Piece> best_;
};

std::optional<int> highest_safe_level(const Inquiry& inquiry, const Lab& suspect) {
  const ComparedOutput& output = inquiry.output;
  const bool is_reference = &suspect == &inquiry.reference;
  for (int level = suspect.level() - 1; level >= 0; --level) {
    const Tensor own = suspect.run(suspect.whole, level).at(suspect.goal());
    const Tensor& expected = is_reference ? own : output.expected;
    const Tensor& found = is_reference ? output.found : own;
    if (agrees(expected, found, output.rtol, output.atol)) return level;
    const double error = distance(expected, found).error;
    if (error <= noise_of(own.dtype()) && error < inquiry.observed.error / 32) return level;
  }
  return std::nullopt;
}

std::string describe_nodes(const std::vector<const Node*>& nodes) {
  if (nodes.size() == 1) return nodes[0]->title();
  if (nodes.size() == 2) return fmt::format("{} followed by {}", nodes[0]->title(), nodes[1]->title());
  return fmt::format("the {} nodes from {} to {} ({})", nodes.size(), quote(nodes.front()->name),
                     quote(nodes.back()->name), operators_of(nodes));
}

}  // namespace

bool blame_optimiser(Inquiry& inquiry, const Lab& suspect, bool hidden) {
  const std::optional<int> safe_level =
      suspect.has_levels() ? highest_safe_level(inquiry, suspect) : std::nullopt;
  if (!safe_level && !hidden) return false;
  Explanation& result = inquiry.result;
  Narrower narrower(suspect, safe_level, std::min(inquiry.observed.error, 1.0) / 1000);
  try {
    narrower.narrow();
  } catch (const Error& error) {
    result.notes.push_back(fmt::format("the search for fewer nodes stopped: {}", error.what()));
  }
  if (!safe_level && !narrower.best()) return false;

  const Piece piece = narrower.best().value_or(suspect.whole);
  const Cut cut = cut_of(suspect.graph(), piece);
  const std::vector<const Node*> nodes = working_nodes(suspect.graph(), cut);
  result.cause = Cause::kOptimiser;
  result.safe_level = safe_level;
  result.summary = fmt::format("{}'s optimiser is at fault", inquiry.name_of(suspect));
  if (narrower.best() && !nodes.empty()) {
    result.summary += ": it changes the result of " + describe_nodes(nodes);
    result.node = nodes.back()->name;
    result.op = nodes.back()->op;
  }
  if (hidden)
    result.details.emplace_back("exposing the inner tensors hides the fault, as it stops the rewrite");
  result.next_step =
      safe_level ? fmt::format("level {0} is safe: add ,level={0} to the {1}", *safe_level, suspect.role())
                 : "report it to the runtime's makers, with --repro DIR";

  const Lab& other = &suspect == &inquiry.reference ? inquiry.candidate : inquiry.reference;
  Culprit culprit{{&suspect, safe_level ? &suspect : &other, piece, safe_level}, {&suspect, &suspect, piece}};
  for (const std::string& name : cut.inputs) culprit.inputs[name] = name;
  inquiry.culprit = std::move(culprit);
  return true;
}

}  // namespace kilter::explain
