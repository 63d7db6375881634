#include "inputs/ranges.h"

#include <cmath>

#include "base/elements.h"
#include "base/numbers.h"
#include "base/text.h"
#include "pairing/quantize.h"

namespace kilter {
namespace {

using Link = InputPairing::Link;

size_t input_named(const std::string& name, std::span<const InputPairing> pairings) {
  for (const InputPairing& pairing : pairings) {
    for (const Link& link : pairing.links()) {
      if (link.port.name == name) return link.source;
    }
  }
  std::vector<std::string> names;
  for (const Link& link : pairings[0].links()) names.push_back(link.port.name);
  fail("the model has no input of that name; its inputs are: {}", names.empty() ? "none" : quote_some(names));
}

Range parse_range(std::string_view text) {
  const auto parts = split(text, ':');
  const std::optional<double> low = parse_double(trim(parts.front()));
  const std::optional<double> high = parse_double(trim(parts.back()));
  if (parts.size() != 2 || !low || !high || !std::isfinite(*high - *low))
    fail("expected two finite numbers, as in NAME=0:255");
  if (*low > *high) fail("the lower end comes first");
  return {*low, *high};
}

void require_suitable(const Range& range, const Link& link) {
  const DType dtype = link.port.dtype;
  if (dtype == DType::kString) fail("that input is text");
  if (link.quantization || !is_real_number(dtype)) return;
  if (is_floating(dtype)) {
    for (const double end : to_vector<double>(cast_to(Tensor::of<double>({range.low, range.high}), dtype))) {
      if (!std::isfinite(end)) fail("that input is {}, which cannot hold such numbers", name_of(dtype));
    }
    return;
  }
  const auto [least, most] = limits_of(dtype);
  if (range.low < least || range.high > most)
    fail("that input is {}, which holds {:.0f} to {:.0f}", name_of(dtype), least, most);
  if (std::ceil(range.low) > range.high)
    fail("that input is {}, and the range has no whole number", name_of(dtype));
}

}  // namespace

std::vector<std::optional<Range>> parse_ranges(const std::vector<std::string>& settings,
                                               std::span<const InputPairing> pairings) {
  const std::vector<Link>& inputs = pairings[0].links();
  std::vector<std::optional<Range>> ranges(inputs.size());
  for (const std::string& setting : settings) {
    with_context([&] { return "--range " + quote(setting); },
                 [&] {
                   const size_t equals = setting.rfind('=');
                   const bool named = equals != std::string::npos;
                   const Range range = parse_range(named ? setting.substr(equals + 1) : setting);
                   if (!named && inputs.size() != 1) fail("say which input it is for, as in NAME=0:255");
                   const size_t input = named ? input_named(setting.substr(0, equals), pairings) : 0;
                   require_suitable(range, inputs[input]);
                   ranges[input] = range;
                 });
  }
  return ranges;
}

}  // namespace kilter
