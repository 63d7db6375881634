#include "data/row_source.h"

#include "base/fail.h"
#include "data/backends.h"
#include "data/format.h"

namespace kilter {
namespace {

class OneCall final : public RowSource {
 public:
  OneCall(std::vector<Value> values, std::vector<std::string> notes)
      : values_(std::move(values)), notes_(std::move(notes)) {}

  std::optional<std::vector<Value>> next(int64_t /*max_rows*/) override { return std::exchange(values_, {}); }
  double progress() const override { return values_ ? 0 : 1; }
  std::vector<std::string> notes() const override { return notes_; }

 private:
  std::optional<std::vector<Value>> values_;
  std::vector<std::string> notes_;
};

}  // namespace

bool needs_features(const Path& path) {
  const DataFormat format = detect_format(path);
  return format == DataFormat::kCsv || format == DataFormat::kParquet;
}

std::unique_ptr<RowSource> RowSource::of(std::vector<Value> values, std::vector<std::string> notes) {
  return std::make_unique<OneCall>(std::move(values), std::move(notes));
}

std::unique_ptr<RowSource> RowSource::open(const Path& path, std::span<const Port> inputs,
                                           const Features& features, const ReadOptions& options) {
  const DataFormat format = detect_format(path);
  if (format == DataFormat::kFolder) fail("cannot read {}: it is a folder, not a file", path.string());
  if (inputs.empty()) fail("{}: the model has no input to give it to", path.string());
  if (format == DataFormat::kNpy) return open_npy(path, inputs);
  if (format == DataFormat::kNpz) return open_npz(path, inputs);
  return open_table(path, inputs, features, options);
}

}  // namespace kilter
