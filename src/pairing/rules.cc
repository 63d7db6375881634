#include "pairing/rules.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "pairing/slot.h"

namespace kilter {
namespace {

bool is_tflite(const Endpoint& endpoint) { return endpoint.format == Endpoint::Format::kTflite; }

class Names {
 public:
  explicit Names(std::span<const Endpoint> endpoints) {
    for (const Endpoint& endpoint : endpoints) {
      for (const auto& slots : {input_slots(endpoint), output_slots(endpoint)}) {
        for (const Slot& slot : slots) {
          if (all_.insert(slot.port.name).second) shown_.push_back(slot.port.name);
          if (!slot.detail.other_name.empty()) all_.insert(slot.detail.other_name);
        }
      }
    }
  }

  bool has(const std::string& name) const { return all_.contains(name); }

  void require(const std::string& name, std::string_view owner) const {
    if (!has(name))
      fail("{} is no input or output of {}; there are {}", quote(name), owner, quote_some(shown_));
  }

 private:
  std::set<std::string> all_;
  std::vector<std::string> shown_;
};

// A name may itself hold "=".
std::pair<std::string, std::string> parse_pair(const std::string& setting, const Names& references,
                                               const Names& candidates) {
  size_t equals = setting.find('=');
  if (equals == std::string::npos) fail("expected REFERENCE_NAME=CANDIDATE_NAME");
  for (size_t at = equals; at != std::string::npos; at = setting.find('=', at + 1)) {
    if (references.has(setting.substr(0, at))) equals = at;
  }
  std::pair names{setting.substr(0, equals), setting.substr(equals + 1)};
  references.require(names.first, "the reference");
  candidates.require(names.second, "a candidate");
  return names;
}

std::pair<std::string, Layout> parse_layout(const std::string& setting, const Names& names) {
  const size_t equals = setting.rfind('=');
  const bool named = equals != std::string::npos;
  const std::string name = named ? setting.substr(0, equals) : "";
  const std::string word = ascii_lower(named ? setting.substr(equals + 1) : setting);
  if (named) names.require(name, "any target");
  if (word == "same") return {name, Layout::kSame};
  if (word == "nhwc" || word == "nwc" || word == "ndhwc") return {name, Layout::kChannelsLast};
  if (word == "nchw" || word == "ncw" || word == "ncdhw") return {name, Layout::kChannelsFirst};
  fail("expected NAME=nhwc, NAME=nchw or NAME=same");
}

}  // namespace

PairRules::PairRules(const PairSettings& settings, std::span<const Endpoint> endpoints) {
  if (endpoints.empty()) return;
  reference_file_ = endpoints[0].file;
  mixes_formats_ = std::ranges::any_of(endpoints, is_tflite) && !std::ranges::all_of(endpoints, is_tflite);
  // With no candidate left, as when each has failed, there is nothing to hold a name against.
  if (endpoints.size() == 1) return;
  for (const std::string& setting : settings.pairs) {
    with_context(
        [&] { return "--pair " + quote(setting); },
        [&] {
          pairs_.push_back(parse_pair(setting, Names(endpoints.first(1)), Names(endpoints.subspan(1))));
        });
  }
  for (const std::string& setting : settings.layouts) {
    with_context([&] { return "--layout " + quote(setting); },
                 [&] { layouts_.push_back(parse_layout(setting, Names(endpoints))); });
  }
}

std::vector<std::pair<std::string, std::string>> PairRules::pairs(const Endpoint& reference,
                                                                  const Endpoint& candidate) const {
  if (same_file(reference.file, candidate.file)) return {};
  auto pairs = pairs_;
  if (same_file(reference.file, reference_file_)) return pairs;
  if (same_file(candidate.file, reference_file_)) {
    for (auto& pair : pairs) std::swap(pair.first, pair.second);
    return pairs;
  }
  // Two candidates: each calls the port what the reference does, or one of the names given for it.
  pairs.clear();
  const Names left({&reference, 1});
  const Names right({&candidate, 1});
  const auto name_in = [&](const Names& names, const std::string& original) {
    for (const auto& [from, to] : pairs_) {
      if (from == original && names.has(to)) return to;
    }
    return original;
  };
  for (const auto& pair : pairs_) pairs.emplace_back(name_in(left, pair.first), name_in(right, pair.first));
  return pairs;
}

std::optional<Layout> PairRules::layout(const Endpoint& reference, const Endpoint& candidate,
                                        std::span<const std::string> names) const {
  const auto is_described = [&](const Endpoint& endpoint) {
    return mixes_formats_ ? is_tflite(endpoint) : !same_file(endpoint.file, reference_file_);
  };
  if (is_described(reference) == is_described(candidate)) return std::nullopt;
  for (const auto& [name, layout] : layouts_) {
    if (std::ranges::count(names, name) == 0) continue;
    if (layout == Layout::kSame || is_described(candidate)) return layout;
    return layout == Layout::kChannelsLast ? Layout::kChannelsFirst : Layout::kChannelsLast;
  }
  return std::nullopt;
}

}  // namespace kilter
