#pragma once

#include <optional>
#include <vector>

#include "check/match.h"

namespace kilter {

// Holds one subject to what it must do whatever its weights: a row gives the same alone as in a batch, and a
// sequence the same bare as with padding that is masked.
class SelfCheck {
 public:
  // The subject and the rules must outlive this.
  SelfCheck(Subject& subject, const MatchRules& rules, bool has_batch_axis);

  // `answer` is the subject's own to `rows`.
  void add(const Feed& rows, const Answer& answer, RowOrigin origin);

  void mark_unsteady();

  // One comparison for each property that the rows could test.
  void conclude(Result& result) const;

 private:
  struct Property {
    Match match;
    std::optional<RowOrigin> origin;
    int trials = 0;
  };

  void add_row(const Feed& rows, const Answer& answer, int64_t row, RowOrigin origin);
  std::optional<Answer> run(const Feed& feed, Property& property);

  Subject& subject_;
  bool has_batch_axis_;
  std::optional<size_t> mask_;
  Property alone_;
  Property bare_;
};

}  // namespace kilter
