#include "jobs/sources.h"

#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "convert/to_onnx.h"

namespace kilter {
namespace {

// Those that take folders come first, as the others refuse what is not a file.
constexpr std::array kFormats{
    &kRsmtoolSource,
    &kPickleSource,
    &kLightGbmSource,
    &kXgboostSource,
};

}  // namespace

Conversion convert_source(const ConvertOptions& options) {
  for (const SourceFormat* format : kFormats) {
    if (format->recognises(options)) return format->convert(options);
  }
  // Its reader says what the file holds instead.
  return kLightGbmSource.convert(options);
}

Conversion conversion_of(const TreeModel& model, const Precision& precision) {
  return {.bytes = to_onnx(model, precision),
          .description =
              fmt::format("{}, {}, {}", model.description, count_of(std::ssize(model.forest.roots), "tree"),
                          count_of(std::ssize(model.features.names), "feature")),
          .input_type = precision.input_type};
}

}  // namespace kilter
