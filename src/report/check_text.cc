#include "report/check_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "report/layout.h"
#include "report/proof_text.h"

namespace kilter {
namespace {

std::string headline(const Comparison& comparison, size_t width) {
  const auto line = [&](std::string_view label, std::string_view relation) {
    return paragraph(label, fmt::format("{} {} {}", comparison.candidate, relation, comparison.reference),
                     width);
  };
  switch (comparison.verdict) {
    case Verdict::kPass: return line("PASS  ", "agrees with");
    case Verdict::kFail: return line("FAIL  ", "differs from");
    case Verdict::kInconclusive: return line("INCONCLUSIVE  ", "against");
    default: return line("ERROR  ", "could not be compared with");
  }
}

// One column for each source of rows.
std::string evidence_table(const std::vector<Evidence>& columns, std::optional<double> cutoff) {
  std::vector<Cells> rows;
  const auto add = [&](const std::string& name, const auto& cell_of) {
    Cells row = {name};
    for (const Evidence& evidence : columns) row.emplace_back(cell_of(evidence));
    if (std::any_of(row.begin() + 1, row.end(), [](const std::string& cell) { return cell != "-"; })) {
      rows.push_back(row);
    }
  };
  const auto count = [](std::optional<int64_t> value) { return value ? grouped(*value) : "-"; };
  const auto delta = [](const Evidence& e, double value) {
    return e.scores.rows > 0 ? fmt::format("{:.3g}", value) : "-";
  };
  constexpr std::array kSources = {"your rows", "built rows", "random rows"};
  add("", [&](const Evidence& e) { return kSources.at(static_cast<size_t>(e.source)); });
  add("rows", [](const Evidence& e) { return grouped(e.scores.rows); });
  add("branches reached",
      [](const Evidence& e) { return e.branches_reached ? percent_text(*e.branches_reached) : "-"; });
  add("max difference", [&](const Evidence& e) { return delta(e, e.scores.max_abs); });
  add("mean difference", [&](const Evidence& e) { return delta(e, e.scores.mean_abs()); });
  add("rows over tolerance", [](const Evidence& e) { return grouped(e.scores.rows_above_tolerance); });
  add("label flips", [&](const Evidence& e) { return count(e.label_flips); });
  add(fmt::format("flips at {}", cutoff.value_or(0)),
      [&](const Evidence& e) { return count(e.cutoff_flips); });
  return table_text(rows, 1);
}

// Exporters' names differ at their ends.
std::string short_name(const std::string& name) {
  constexpr size_t kMostBytes = 18;
  std::string line = one_line(name);
  if (line.size() <= kMostBytes) return line;
  size_t start = line.size() - kMostBytes + 3;
  while (start < line.size() && (line[start] & 0xc0) == 0x80) ++start;
  return "..." + line.substr(start);
}

std::string steps_text(double steps) { return fmt::format("{:.3g} step{}", steps, steps == 1 ? "" : "s"); }

std::string distance_text(const Difference& output) {
  if (output.is_label) return count_of(output.rows_above_tolerance, "flip");
  return output.max_steps ? steps_text(*output.max_steps) : fmt::format("{:.3g}", output.max_abs);
}

std::string share_text(const Share& share) {
  const std::optional<double> value = share.value();
  return value ? percent_text(*value) : "";
}

Cells figures_of(const Difference& output) {
  if (output.is_label) return {distance_text(output)};
  const Tolerance& tolerance = output.tolerance;
  // Rounded down, so that only rows that point the same way show as 1.
  const double cosine = std::floor(output.worst_cosine.value_or(0) * 1e5 + 1e-3) / 1e5;
  return {distance_text(output),
          tolerance.steps > 0 ? steps_text(tolerance.steps) : fmt::format("{:.3g}", tolerance.atol),
          fmt::format("{}/{}", grouped(output.rows_above_tolerance), grouped(output.rows)),
          output.worst_cosine ? fmt::format("{:.5f}", cosine) : "",
          share_text(output.top1),
          share_text(output.top5)};
}

// Rows of a name and figures, under headings. A column that is empty throughout is left out.
std::string figures_table(std::string_view first_heading, std::vector<Cells> rows) {
  const Cells headings = {
      std::string(first_heading), "max diff", "atol", "rows over", "cosine", "top-1", "top-5"};
  for (Cells& row : rows) row.resize(headings.size());
  rows.insert(rows.begin(), headings);
  for (int64_t column = std::ssize(headings) - 1; column > 0; --column) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const Cells& row) { return !row[column].empty(); }))
      continue;
    for (Cells& row : rows) row.erase(row.begin() + column);
  }
  return table_text(rows, 1);
}

// Those that differ come first.
std::vector<Difference> outputs_by_concern(const Comparison& comparison) {
  std::vector<Difference> outputs = comparison.totals();
  std::ranges::stable_sort(outputs, std::greater{}, [](const Difference& output) {
    return output.worst.empty() ? 0 : output.worst[0].distance;
  });
  return outputs;
}

std::string outputs_table(const Comparison& comparison, const Room& room) {
  const std::vector<Difference> outputs = outputs_by_concern(comparison);
  const size_t shown = outputs.size() <= room.items + 2 ? outputs.size() : room.items + 1;
  std::vector<Cells> rows;
  for (size_t i = 0; i < shown; ++i) {
    Cells& row = rows.emplace_back(figures_of(outputs[i]));
    row.insert(row.begin(), short_name(outputs[i].name));
  }
  std::string text = figures_table("output", rows);
  if (shown == outputs.size()) return text;
  const auto differing = std::count_if(outputs.begin() + static_cast<int64_t>(shown), outputs.end(),
                                       [](const Difference& output) { return !output.worst.empty(); });
  return text +
         fmt::format("  and {} more, {} of them over the tolerance\n", outputs.size() - shown, differing);
}

std::string cause_text(const Comparison& comparison, const Room& room) {
  std::string cause = comparison.explanation;
  if (const auto& why = comparison.diagnosis) {
    // They go on from the first line, which names the node.
    std::string details;
    for (size_t i = 0; i < std::min(why->details.size(), room.items); ++i) details += "\n" + why->details[i];
    cause.insert(std::min(cause.find('\n'), cause.size()), details);
  }
  return (cause.empty() ? "" : paragraph("  Cause: ", cause, room.width)) +
         (comparison.advice.empty() ? "" : paragraph("  Next:  ", comparison.advice, room.width));
}

// With several comparisons and no room, one cause is told, and one that passes gets a line.
std::string comparison_text(const Comparison& comparison, const Result& result, const Room& room,
                            bool tells_cause) {
  std::string text = headline(comparison, room.width);
  if (comparison.verdict == Verdict::kError) return text;
  const bool is_brief = comparison.is_network && room.items == 0 && !tells_cause;
  if (is_brief) return text;
  if (const Evidence* evidence = comparison.main_evidence()) {
    text += comparison.is_network ? outputs_table(comparison, room)
                                  : evidence_table(comparison.evidence, result.cutoff);
    if (comparison.is_network && evidence->cutoff_flips && result.cutoff)
      text += fmt::format("  flips at {}: {}\n", *result.cutoff, grouped(*evidence->cutoff_flips));
  }
  if (comparison.proof) text += paragraph("  Proof: ", proof_text(*comparison.proof), room.width);
  return text + cause_text(comparison, room);
}

std::string self_check_text(const Result& result, const Room& room) {
  Comparison worst = *std::ranges::max_element(result.comparisons, {}, [](const Comparison& one) {
    const Evidence* evidence = one.main_evidence();
    return std::pair(one.verdict, evidence == nullptr ? HUGE_VAL : evidence->scores.max_abs);
  });
  if (worst.verdict == Verdict::kFail && worst.candidate != worst.reference)
    worst.explanation =
        fmt::format("The candidate here is the target with {}.\n{}", worst.aspect, worst.explanation);
  constexpr std::array<std::pair<const char*, const char*>, 4> kWords = {
      {{"PASS  ", "agrees with itself"},
       {"INCONCLUSIVE  ", "against itself"},
       {"FAIL  ", "does not agree with itself"},
       {"ERROR  ", "could not be checked against itself"}}};
  const auto [label, words] = kWords.at(static_cast<size_t>(worst.verdict));
  std::string text = paragraph(label, worst.reference + " " + words, room.width);
  if (!result.targets.empty() && !result.targets[0].error.empty()) return text;
  std::vector<Cells> rows = {{"with", "verdict", "max diff", "atol", "rows over"}};
  for (const Comparison& comparison : result.comparisons) {
    Cells& row = rows.emplace_back(Cells{
        comparison.aspect, comparison.by_design ? "by design" : std::string(name_of(comparison.verdict))});
    std::vector<Difference> outputs = outputs_by_concern(comparison);
    std::erase_if(outputs, [](const Difference& output) { return output.is_label; });
    if (outputs.empty()) continue;
    const Cells figures = figures_of(
        outputs[0].worst.empty() ? std::ranges::max(outputs, {}, &Difference::max_abs) : outputs[0]);
    row.insert(row.end(), figures.begin(), figures.begin() + 3);
  }
  const bool has_cause = worst.verdict == Verdict::kFail || worst.verdict == Verdict::kInconclusive;
  return text + table_text(rows, 2) + (has_cause ? cause_text(worst, room) : "");
}

std::string rule_text(const Tolerance& tolerance) {
  if (tolerance.atol == 0 && tolerance.rtol == 0 && tolerance.steps == 0) return "exact";
  const std::string atol = tolerance.steps > 0
                               ? fmt::format("{} of {:.3g}", steps_text(tolerance.steps), tolerance.step)
                           : tolerance.rms_share > 0 ? fmt::format("{:g} x RMS", tolerance.rms_share)
                                                     : fmt::format("{:g}", tolerance.atol);
  const bool is_half =
      tolerance.arithmetic == Arithmetic::kFloat16 || tolerance.arithmetic == Arithmetic::kBfloat16;
  const bool is_absolute = tolerance.steps > 0 && tolerance.rtol == 0;
  return fmt::format("|difference| <= atol {}{}{}", atol,
                     is_absolute ? "" : fmt::format(" + rtol {:g} * |reference|", tolerance.rtol),
                     is_half ? fmt::format(" ({})", name_of(tolerance.arithmetic)) : "");
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// Each rule once, with its outputs if there are several rules.
std::vector<std::string> tolerance_lines(const Result& result) {
  std::vector<std::string> rules;
  std::set<std::string> seen;
  std::map<std::string, std::vector<std::string>> outputs_by_rule;
  for (const Comparison& comparison : result.comparisons) {
    for (const Difference& output : outputs_by_concern(comparison)) {
      // Against itself, an output has one rule, although a step taken from its range may vary a little.
      const bool is_new = seen.insert(output.name).second;
      if (output.is_label || (!is_new && !comparison.aspect.empty())) continue;
      const std::string rule = rule_text(output.tolerance);
      add_once(rules, rule);
      add_once(outputs_by_rule[rule], output.name);
    }
  }
  for (size_t i = 0; rules.size() > 1 && i < rules.size(); ++i)
    rules[i] += " for " + quote_some(outputs_by_rule[rules[i]]);
  return rules;
}

}  // namespace

std::string list_text(std::string_view label, const std::vector<std::string>& items, const Room& room) {
  if (items.empty()) return "";
  const size_t shown = items.size() <= room.items + 2 ? items.size() : room.items + 1;
  std::string text =
      fmt::to_string(fmt::join(items.begin(), items.begin() + static_cast<int64_t>(shown), "\n"));
  if (shown < items.size())
    text += fmt::format("\nand {} more; --out FILE.json lists all", items.size() - shown);
  return paragraph(label, text, room.width);
}

std::vector<std::string> comparisons_text(const Result& result, const Room& room) {
  if (result.comparisons.empty()) return {};
  if (!result.comparisons[0].aspect.empty()) return {self_check_text(result, room)};
  const auto has_cause = [](const Comparison& one) {
    return one.verdict != Verdict::kPass && one.verdict != Verdict::kError;
  };
  const auto first = std::ranges::find_if(result.comparisons, has_cause);
  std::vector<std::string> sections;
  for (const Comparison& comparison : result.comparisons) {
    const std::string text = comparison_text(comparison, result, room,
                                             first == result.comparisons.end() || &comparison == &*first);
    if (room.items == 0 && comparison.is_network && !sections.empty()) {
      sections.back() += text;
    } else {
      sections.push_back(text);
    }
  }
  return sections;
}

std::string terms_text(const Result& result, const Room& room) {
  std::vector<std::string> pairing;
  bool is_generated = !result.assumptions.empty();
  for (const Comparison& comparison : result.comparisons) {
    // Those between candidates follow from these.
    if (comparison.reference == result.comparisons[0].reference) {
      for (const std::string& line : comparison.pairing) add_once(pairing, line);
    }
    const Evidence* evidence = comparison.main_evidence();
    is_generated |= comparison.is_network && evidence != nullptr && evidence->source == RowOrigin::kRandom;
  }
  std::vector<std::string> assumptions = result.assumptions;
  if (is_generated)
    assumptions.insert(assumptions.begin(),
                       "Inputs are random; real ones, with --input, are better evidence.");
  return list_text("Tolerance: ", tolerance_lines(result), room) + list_text("Paired: ", pairing, room) +
         list_text("Assumed: ", assumptions, room);
}

}  // namespace kilter
