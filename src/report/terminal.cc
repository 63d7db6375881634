#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "report/layout.h"
#include "report/model_text.h"
#include "report/report.h"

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

std::string comparison_text(const Comparison& comparison, const Result& result, size_t width) {
  std::string text = headline(comparison, width);
  if (comparison.verdict == Verdict::kError) return text;
  if (comparison.main_evidence() != nullptr) text += evidence_table(comparison.evidence, result.cutoff);
  if (!comparison.explanation.empty()) text += paragraph("  Cause: ", comparison.explanation, width);
  if (!comparison.advice.empty()) text += paragraph("  Next:  ", comparison.advice, width);
  return text;
}

bool failed_check(const Result& result, const std::string& id) {
  return std::ranges::any_of(result.comparisons, [&](const Comparison& comparison) {
    return comparison.verdict == Verdict::kFail && comparison.candidate == id &&
           comparison.reference == result.comparisons[0].reference;
  });
}

bool fell_back(const Result& result, const std::string& id) {
  return std::ranges::any_of(result.targets, [&](const TargetRecord& target) {
    return target.id == id && !target.fallback.empty();
  });
}

std::string speedup_text(const Result& result, const Latency& row) {
  if (!result.targets.empty() && row.backend == result.targets[0].id) return "reference";
  for (const Speedup& speedup : result.speedups) {
    if (speedup.backend != row.backend || speedup.batch != row.batch || speedup.threads != row.threads)
      continue;
    return fmt::format("{}x ({}-{})", three_digits(speedup.ratio), three_digits(speedup.low),
                       three_digits(speedup.high));
  }
  return "-";
}

// Without its folders, unless they are what tells it from another.
std::string short_id(const Result& result, const std::string& id) {
  const auto without_folders = [](const std::string& text) {
    return text.substr(text.rfind('/', text.rfind('@')) + 1);
  };
  const bool clashes = std::ranges::any_of(result.targets, [&](const TargetRecord& other) {
    return other.id != id && without_folders(other.id) == without_folders(id);
  });
  return clashes ? id : without_folders(id);
}

// The targets at one batch size and thread count.
std::string latency_table(const Result& result, const std::vector<Latency>& group) {
  const bool micro = std::ranges::min(group, {}, &Latency::p50_ms).p50_ms < 1;
  const auto time = [&](double milliseconds) { return three_digits(milliseconds * (micro ? 1e3 : 1)); };
  std::vector<Cells> rows = {{"", "p50", "p95", "p99", "mean"}};
  if (!result.speedups.empty()) rows[0].emplace_back("speed-up (95%)");
  for (const Latency& row : group) {
    rows.push_back({short_id(result, row.backend) + (fell_back(result, row.backend) ? " +ort" : "") +
                        (failed_check(result, row.backend) ? " FAILED" : ""),
                    time(row.p50_ms), time(row.p95_ms), time(row.p99_ms), time(row.mean_ms)});
    if (!result.speedups.empty()) rows.back().push_back(speedup_text(result, row));
  }
  return fmt::format("{} per call, {} a call, {}\n{}", micro ? "Microseconds" : "Milliseconds",
                     count_of(group[0].batch, "row"), count_of(group[0].threads, "thread"),
                     table_text(rows, 1));
}

void add_latency(const Result& result, std::vector<std::string>& sections) {
  std::vector<std::vector<Latency>> groups;
  for (const Latency& row : result.latency) {
    const auto group = std::ranges::find_if(groups, [&](const std::vector<Latency>& rows) {
      return rows[0].batch == row.batch && rows[0].threads == row.threads;
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(row);
  }
  for (const auto& group : groups) sections.push_back(latency_table(result, group));
}

// What was timed, so that a figure can be judged.
std::string timed_calls(const Result& result, size_t width) {
  std::vector<std::string> lines;
  for (const TargetRecord& target : result.targets) {
    std::vector<std::string> calls;
    for (const Latency& row : result.latency) {
      if (row.backend == target.id && std::ranges::count(calls, row.call) == 0) calls.push_back(row.call);
    }
    if (calls.empty()) continue;
    const std::string line = fmt::format("{} {}: {}", target.runtime, target.version, fmt::join(calls, "; "));
    if (std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
  return lines.empty() ? "" : paragraph("Timed: ", fmt::to_string(fmt::join(lines, "\n")), width);
}

std::string runtimes_text(const std::vector<RuntimeRecord>& runtimes, size_t width) {
  std::string text;
  for (const RuntimeRecord& runtime : runtimes) {
    const std::string label =
        fmt::format("{:<9} {:<10} ", runtime.name, runtime.found ? runtime.version : "not found");
    text += paragraph(label, runtime.found ? runtime.path : runtime.remedy, runtime.found ? 0 : width);
  }
  return text;
}

std::string closing_text(const Result& result, size_t width) {
  std::string text;
  if (std::ranges::any_of(result.comparisons, &Comparison::main_evidence)) {
    text += fmt::format("Tolerance: |difference| <= atol {:g} + rtol {:g} * |reference|\n",
                        result.tolerance.atol, result.tolerance.rtol);
  }
  if (!result.run) {
    if (result.command != "run") text += timed_calls(result, width);
    for (const TargetRecord& target : result.targets) text += fallback_text(target, width);
  }
  for (const std::string& note : result.notes) text += paragraph("Note: ", note, width);
  for (const std::string& file : result.written) text += "Wrote " + file + "\n";
  return text;
}

}  // namespace

std::string terminal_report(const Result& result, size_t width) {
  std::vector<std::string> sections;
  if (const auto& conversion = result.conversion) {
    sections.push_back(paragraph(
        "",
        fmt::format("{}: {}; {} input", conversion->source, conversion->description, conversion->input_type),
        width));
  }
  for (const Comparison& comparison : result.comparisons) {
    sections.push_back(comparison_text(comparison, result, width));
  }
  if (result.run) {
    sections.push_back(run_text(result, *result.run, width));
  } else if (result.command != "run") {
    add_latency(result, sections);
  }
  if (result.inspection) sections.push_back(inspection_text(*result.inspection, width));
  if (result.forest) sections.push_back(forest_text(*result.forest, width));
  if (result.tflite) sections.push_back(tflite_text(*result.tflite, width));
  sections.push_back(runtimes_text(result.runtimes, width));
  sections.push_back(closing_text(result, width));
  std::erase(sections, "");
  return printable(fmt::to_string(fmt::join(sections, "\n")));
}

std::string error_report(const Result& result, size_t width) {
  std::vector<std::string> errors;
  const auto add = [&](const std::string& error) {
    if (!error.empty() && std::ranges::count(errors, error) == 0) errors.push_back(error);
  };
  for (const TargetRecord& target : result.targets) add(target.error);
  for (const Comparison& comparison : result.comparisons) {
    if (comparison.verdict == Verdict::kError) add(comparison.explanation);
  }
  add(result.error);
  std::string text;
  for (const std::string& error : errors) text += paragraph("kilter: ", error, width);
  return printable(text);
}

}  // namespace kilter
