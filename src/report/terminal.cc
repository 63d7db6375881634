#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "report/check_text.h"
#include "report/layout.h"
#include "report/model_text.h"
#include "report/report.h"

namespace kilter {
namespace {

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

std::string closing_text(const Result& result, const Room& room) {
  const size_t width = room.width;
  std::string text = terms_text(result, room);
  if (!result.run) {
    if (result.command != "run") text += timed_calls(result, width);
    for (const TargetRecord& target : result.targets) text += fallback_text(target, width);
  }
  for (const std::string& note : result.notes) text += paragraph("Note: ", note, width);
  for (const std::string& file : result.written) text += "Wrote " + file + "\n";
  return text;
}

std::string report_within(const Result& result, const Room& room) {
  const size_t width = room.width;
  std::vector<std::string> sections;
  if (const auto& conversion = result.conversion) {
    sections.push_back(paragraph(
        "",
        fmt::format("{}: {}; {} input", conversion->source, conversion->description, conversion->input_type),
        width));
  }
  std::ranges::copy(comparisons_text(result, room), std::back_inserter(sections));
  if (result.run) {
    sections.push_back(run_text(result, *result.run, width));
  } else if (result.command != "run") {
    add_latency(result, sections);
  }
  if (result.inspection) sections.push_back(inspection_text(*result.inspection, width));
  if (result.forest) sections.push_back(forest_text(*result.forest, width));
  if (result.tflite) sections.push_back(tflite_text(*result.tflite, width));
  sections.push_back(runtimes_text(result.runtimes, width));
  sections.push_back(closing_text(result, room));
  std::erase(sections, "");
  return printable(fmt::to_string(fmt::join(sections, "\n")));
}

}  // namespace

// A failed check gives up its lists, item by item, until it fits one screen.
std::string terminal_report(const Result& result, size_t width) {
  constexpr int64_t kScreenLines = 23;  // and one for the prompt
  constexpr size_t kScreenWidth = 80;
  const auto overflows = [&](size_t items) {
    return std::ranges::count(report_within(result, {width == 0 ? kScreenWidth : width, items}), '\n') >
           kScreenLines;
  };
  const bool must_fit = result.verdict != Verdict::kPass && result.latency.empty();
  size_t items = 12;
  while (must_fit && items > 0 && overflows(items)) --items;
  return report_within(result, {width, items});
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
