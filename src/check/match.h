#pragma once

#include <span>
#include <string>
#include <vector>

#include "check/check.h"
#include "check/tally.h"

namespace kilter {

// One reference against one candidate: gathers the evidence, then gives the verdict.
class Match {
 public:
  // The subjects must outlive this.
  Match(const Subject& reference, const Subject& candidate, const CheckSettings& settings);

  const Subject& reference() const { return *reference_; }
  const Subject& candidate() const { return *candidate_; }

  // Whether more rows can tell anything.
  bool is_open() const { return reference_->alive() && candidate_->alive() && error_.empty(); }

  // Rows from one origin go between these two.
  void begin(RowOrigin origin);
  void end(std::optional<double> branches_reached);

  // `rows` are what the reference was given.
  void add(const Answer& expected, const Answer& found, const Feed& rows);

  void mark_reference_unsteady() { reference_unsteady_ = true; }

  Comparison conclude(std::span<const std::string> feature_names) const;

 private:
  struct Round {
    Tally tally;
    std::vector<double> worst_row;  // empty unless the input is one table
    std::optional<double> branches_reached;
  };

  void explain_failure(std::span<const std::string> feature_names, Comparison& comparison) const;

  const Subject* reference_;
  const Subject* candidate_;
  CheckSettings settings_;
  std::vector<Round> rounds_;
  std::string mismatch_;
  std::string error_;
  bool reference_unsteady_ = false;
};

}  // namespace kilter
