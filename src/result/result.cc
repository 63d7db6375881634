#include "result/result.h"

#include <algorithm>
#include <array>

namespace kilter {

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 4> kNames = {"pass", "inconclusive", "fail", "error"};
  return kNames.at(static_cast<size_t>(verdict));
}

int exit_code(Verdict verdict) {
  constexpr std::array<int, 4> kCodes = {0, 3, 1, 2};
  return kCodes.at(static_cast<size_t>(verdict));
}

void Difference::add(const Difference& other) {
  rows += other.rows;
  values += other.values;
  max_abs = std::max(max_abs, other.max_abs);
  sum_abs += other.sum_abs;
  rows_above_tolerance += other.rows_above_tolerance;
  rows_above_1e5 += other.rows_above_1e5;
}

std::vector<PortRecord> records_of(const std::vector<Port>& ports) {
  std::vector<PortRecord> records;
  records.reserve(ports.size());
  for (const Port& port : ports) {
    records.push_back({port.name, port.dtype == DType::kUndefined ? "unknown" : type_of(port)});
  }
  return records;
}

int64_t TfliteRecord::parameter_count() const {
  int64_t total = 0;
  for (const auto& [type, count] : parameter_counts) total += count;
  return total;
}

std::string ValueRecord::type() const {
  if (kind == ValueKind::kMap) return "map to " + std::string(name_of(dtype));
  return type_of({.kind = kind, .dtype = dtype});
}

const Evidence* Comparison::main_evidence() const {
  const auto found = std::ranges::find_if(evidence, [](const Evidence& one) { return one.scores.rows > 0; });
  return found == evidence.end() ? nullptr : &*found;
}

void Result::note(std::string text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(std::move(text));
}

void Result::settle_verdict() {
  if (!error.empty()) verdict = Verdict::kError;
  for (const TargetRecord& target : targets) {
    if (!target.error.empty()) verdict = Verdict::kError;
  }
  for (const Comparison& comparison : comparisons) verdict = std::max(verdict, comparison.verdict);
}

}  // namespace kilter
