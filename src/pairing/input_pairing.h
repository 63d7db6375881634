#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pairing/axis_map.h"
#include "pairing/rules.h"
#include "runtimes/feed.h"

namespace kilter {

// Turns the shared feed into one target's own. The shared feed has the reference's order and layout. For a
// quantised input, floats in it are real values, and integers are what the reference would store.
class InputPairing {
 public:
  // One of the target's inputs.
  struct Link {
    Port port;
    size_t source = 0;  // which input of the reference
    AxisMap axes;       // from the reference's to the target's
    std::optional<Quantization> quantization;
    Port source_port;
    std::optional<Quantization> source_quantization;
  };

  InputPairing() = default;

  // Pair the reference with itself too, as it may be quantised. Throws if names and types leave a choice.
  InputPairing(const Endpoint& reference, const Endpoint& target, const PairRules& rules = {});

  // If not empty: why the target cannot take the reference's inputs. There are then no links.
  const std::string& mismatch() const { return mismatch_; }

  Feed convert(const Feed& shared) const;

  // In the target's order.
  const std::vector<Link>& links() const { return links_; }

  // One for each input that is renamed, rearranged or quantised: "input x = x:0, NCHW to NHWC".
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  std::vector<Link> links_;
  std::vector<std::string> lines_;
  std::string mismatch_;
};

}  // namespace kilter
