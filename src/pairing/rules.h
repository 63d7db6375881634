#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pairing/endpoint.h"

namespace kilter {

struct PairSettings {
  std::vector<std::string> pairs;    // --pair REFERENCE_NAME=CANDIDATE_NAME
  std::vector<std::string> layouts;  // --layout [NAME=]nhwc|nchw|same
};

// Where the candidate has its channels, given that the reference has them at the other end.
enum class Layout : uint8_t { kSame, kChannelsLast, kChannelsFirst };

// What the user said about pairing. It holds between different files only.
class PairRules {
 public:
  PairRules() = default;

  // The reference comes first. Throws if a setting is malformed, or names what no endpoint has.
  PairRules(const PairSettings& settings, std::span<const Endpoint> endpoints);

  // Names in `reference`, each with one in `candidate`. Either may lack its name.
  std::vector<std::pair<std::string, std::string>> pairs(const Endpoint& reference,
                                                         const Endpoint& candidate) const;

  // The layout given for one of these names. The empty name stands for a setting without one.
  std::optional<Layout> layout(const Endpoint& reference, const Endpoint& candidate,
                               std::span<const std::string> names) const;

 private:
  std::vector<std::pair<std::string, std::string>> pairs_;
  std::vector<std::pair<std::string, Layout>> layouts_;
  Path reference_file_;
  bool mixes_formats_ = false;  // some endpoints are .tflite files, and some are not
};

}  // namespace kilter
