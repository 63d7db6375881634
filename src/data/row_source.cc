#include "data/row_source.h"

#include "base/fail.h"
#include "base/text.h"
#include "data/backends.h"
#include "data/format.h"

namespace kilter {
namespace {

Features features_of_table(std::span<const Port> inputs, Features features) {
  const Port& input = inputs[0];
  if (inputs.size() != 1) {
    fail("a table feeds one input, but the model has {}; give an npz file with an array named for each",
         inputs.size());
  }
  if ((input.dims && input.dims->size() != 2) || input.dtype == DType::kString) {
    fail("a table gives rows of numbers, but the input {} takes {}; give an npy or npz file",
         quote(input.name), type_of(input));
  }
  const int64_t width = input.dims ? input.dims->back().size : -1;
  if (features.names.empty()) {
    if (width <= 0) fail("the model does not say which columns it takes; name them with --feature-names");
    if (width > (1 << 24))
      fail("the input {} is too wide for a table: {}", quote(input.name), type_of(input));
    features.names = Features::placeholders(width).names;
  }
  if (width >= 0 && width != std::ssize(features.names)) {
    fail("the model takes {}, but there are {}", count_of(width, "feature"),
         count_of(std::ssize(features.names), "feature name"));
  }
  return features;
}

}  // namespace

bool needs_features(const Path& path) {
  const DataFormat format = detect_format(path);
  return format == DataFormat::kCsv || format == DataFormat::kParquet;
}

std::unique_ptr<RowSource> RowSource::open(const Path& path, std::span<const Port> inputs,
                                           const Features& features, const ReadOptions& options) {
  const DataFormat format = detect_format(path);
  if (inputs.empty()) fail("{}: the model has no input to give it to", path.string());
  if (format == DataFormat::kNpy) return open_npy(path, inputs);
  if (format == DataFormat::kNpz) return open_npz(path, inputs);
  const Features columns =
      with_context([&] { return path.string(); }, [&] { return features_of_table(inputs, features); });
  return open_table(path, columns, options);
}

}  // namespace kilter
