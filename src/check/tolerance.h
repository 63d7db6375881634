#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "check/traits.h"
#include "pairing/output_pairing.h"
#include "result/result.h"

namespace kilter {

// Each is "VALUE" for every output, or "NAME=VALUE" for one.
struct ToleranceSettings {
  std::vector<std::string> rtol;
  std::vector<std::string> atol;
  std::vector<std::string> steps;
  bool plain = false;  // float32 networks get the default of forests
};

// Rounding an output costs half a step on each side. This leaves room for a few roundings before it.
inline constexpr double kDefaultSteps = 4;

// NaN agrees with NaN only, and an infinity with itself only.
bool agrees(double reference, double candidate, const Tolerance& tolerance);

// The defaults, and the user's flags over them.
class Tolerances {
 public:
  // Throws if a setting is malformed.
  explicit Tolerances(const ToleranceSettings& settings = {});

  // Throws if a setting names none of these outputs.
  void require_known(const std::vector<std::string>& outputs) const;

  // For the values of one call. `narrowing` is the coarser of the two models'.
  Tolerance of(const OutputPair& pair, const Narrowing& narrowing, bool is_network) const;

  // That of forests, with the flags that name no output.
  Tolerance plain() const;

 private:
  struct Flag {
    Flag(std::string flag_name, const std::vector<std::string>& settings);
    std::optional<double> named(const OutputPair& pair) const;

    std::string name;
    std::optional<double> all;
    std::map<std::string, double> by_output;
  };

  Flag rtol_;
  Flag atol_;
  Flag steps_;
  bool plain_;
};

}  // namespace kilter
