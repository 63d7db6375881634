#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "check/pairing.h"
#include "result/result.h"

namespace kilter {

// The value that is furthest from the reference's, of those over the tolerance.
struct WorstValue {
  int64_t row = 0;  // counted from 0, over all rows added
  std::string output;
  double reference = 0;
  double candidate = 0;
  double distance = 0;
};

// Sums up paired outputs, chunk by chunk, in constant memory.
class Tally {
 public:
  Tally(RowOrigin source, const Tolerance& tolerance, std::optional<double> cutoff);

  void add(const std::vector<OutputPair>& pairs, int64_t rows);

  const Evidence& evidence() const { return evidence_; }
  const std::optional<WorstValue>& worst() const { return worst_; }

  // Whether the reference gave a score that is not NaN.
  bool saw_number() const { return saw_number_; }

 private:
  Difference measure(const OutputPair& pair, std::vector<uint8_t>& marks);

  Tolerance tolerance_;
  std::optional<double> cutoff_;
  Evidence evidence_;
  std::optional<WorstValue> worst_;
  bool saw_number_ = false;
};

}  // namespace kilter
