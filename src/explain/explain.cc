#include "explain/explain.h"

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "explain/hints.h"
#include "explain/inquiry.h"

namespace kilter::explain {
namespace {

// A verdict stands, whatever becomes of its explanation.
template <class Step>
void attempt(Explanation& result, std::string_view failure, const Step& step) {
  try {
    step();
  } catch (const std::exception& error) {
    result.notes.push_back(fmt::format("{}: {}", failure, error.what()));
  }
}

Tensor rows_in_rotation(const Tensor& tensor, int64_t first, int64_t count) {
  std::vector<Tensor> rows;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = (first + i) % tensor.shape()[0];
    rows.push_back(tensor.rows(row, row + 1));
  }
  return stack_rows(rows);
}

// A model with a fixed batch was fed in pieces, but inner tensors cannot be joined as outputs are.
void keep_worst_batch(Inquiry& inquiry) {
  const int64_t batch =
      std::max(inquiry.reference.graph().fixed_batch, inquiry.candidate.graph().fixed_batch);
  const Feed& feed = inquiry.reference.side().feed;
  const int64_t rows = row_count(feed);
  if (batch == 0 || !are_rows(feed) || rows == batch || rows == 0) return;
  ComparedOutput& output = inquiry.output;
  const auto has_rows = [&](const Tensor& tensor) { return tensor.rank() > 0 && tensor.shape()[0] == rows; };
  if (!has_rows(output.expected) || !has_rows(output.found)) return;
  const int64_t row = inquiry.observed.worst / std::max<int64_t>(output.expected.size() / rows, 1);
  const auto cut = [&](Tensor& tensor) { tensor = rows_in_rotation(tensor, row / batch * batch, batch); };
  cut(output.expected);
  cut(output.found);
  for (Lab* lab : {&inquiry.reference, &inquiry.candidate}) {
    for (auto& entry : lab->whole.given) cut(entry.second);
  }
  inquiry.observed = distance(output.expected, output.found);
}

void look_inside(Inquiry& inquiry) {
  Lab& reference = inquiry.reference;
  Lab& candidate = inquiry.candidate;
  keep_worst_batch(inquiry);
  inquiry.culprit = {{&reference, &reference, reference.whole},
                     {&candidate, &candidate, candidate.whole},
                     pair_inputs(reference, candidate)};
  const Names exposed = reference.choose_exposed(reference.whole);
  reference.record(reference.whole, exposed);
  const bool same_nodes = inquiry.has_one_file() && reference.goal() == candidate.goal();
  candidate.record(candidate.whole, same_nodes ? exposed : candidate.choose_exposed(candidate.whole));

  // An exposed tensor cannot be fused away, so the graph that was traced is not quite the one that failed.
  const Tensor& expected = reference.trace.at(reference.goal());
  const Tensor& found = candidate.trace.at(candidate.goal());
  const double observed = std::min(inquiry.observed.error, 1.0);
  const double noise = std::max(noise_of(expected.dtype()), noise_of(found.dtype()));
  const bool hidden = distance(expected, found).error < observed / 4;
  double most_moved = 0;
  for (const Lab* lab : {&candidate, &reference}) {
    const double moved = distance(lab == &reference ? inquiry.output.expected : inquiry.output.found,
                                  lab->trace.at(lab->goal()))
                             .error;
    most_moved = std::max(most_moved, moved);
    if (moved > std::max(observed / 4, noise) && blame_optimiser(inquiry, *lab, hidden)) return;
  }
  std::optional<Acquittal> acquittal = blame_node(inquiry, most_moved <= std::max(2 * observed, noise));
  if (!acquittal) return;
  if (most_moved > std::max(2 * observed, noise)) return;
  if (most_moved > std::max(observed / 4, noise) && acquittal->narrowing.empty()) acquittal->complete = false;
  weigh_rounding(inquiry, *acquittal);
}

void compare_graphs(const Mismatch& mismatch, Deadline& deadline, Explanation& result) {
  const ComparedOutput& output = mismatch.outputs.at(mismatch.failing);
  const Lab reference("reference", mismatch.reference, output.reference_name, deadline, nullptr);
  const bool one_file =
      std::filesystem::equivalent(mismatch.reference.target.file, mismatch.candidate.target.file) &&
      mismatch.reference.input_names == mismatch.candidate.input_names;
  Inquiry inquiry{
      reference,
      Lab("candidate", mismatch.candidate, output.candidate_name, deadline, one_file ? &reference : nullptr),
      output, distance(output.expected, output.found), result};
  attempt(result, "the search for a cause stopped", [&] { look_inside(inquiry); });
  if (mismatch.repro.empty() || !inquiry.culprit) return;
  deadline = Deadline(mismatch.seconds);
  attempt(result, "no repro was written", [&] { write_repro(inquiry, mismatch.repro); });
}

// A mistake at the edges may show inside as a weight or a node, but never as a runtime's fault.
bool may_lie_at_the_edges(const Mismatch& mismatch, const Explanation& result) {
  std::error_code ignored;
  if (std::filesystem::equivalent(mismatch.reference.target.file, mismatch.candidate.target.file, ignored))
    return false;
  const Cause cause = result.cause;
  return cause != Cause::kRuntime && cause != Cause::kOptimiser && cause != Cause::kRounding &&
         !result.fitting;
}

}  // namespace

std::string_view name_of(Cause cause) {
  constexpr std::array kNames{"unknown", "weight",  "attribute", "operator",  "wiring",
                              "graph",   "runtime", "optimiser", "precision", "rounding"};
  return kNames.at(static_cast<size_t>(cause));
}

Explanation explain(const Mismatch& mismatch) {
  Explanation result;
  Deadline deadline(mismatch.seconds);
  if (mismatch.reference.is_onnx && mismatch.candidate.is_onnx) {
    attempt(result, "the graphs were not compared", [&] { compare_graphs(mismatch, deadline, result); });
  } else if (!mismatch.repro.empty()) {
    result.notes.emplace_back("no repro was written: that needs two ONNX targets");
  }
  if (!may_lie_at_the_edges(mismatch, result)) return result;
  attempt(result, "the search for a hint stopped", [&] {
    const std::optional<std::string> hint = find_hint(mismatch, Deadline(mismatch.seconds / 4));
    if (!hint) return;
    result.hints.push_back(*hint);
    result.next_step = "if the hint is right, mend the export or the code that calls the model";
  });
  return result;
}

}  // namespace kilter::explain
