#include "jobs/test_data_set.h"

#include "base/fail.h"
#include "base/text.h"
#include "kilter/program.h"

namespace kilter {

std::unique_ptr<RowSource> open_test_data_set(const Path& folder, std::span<const Port> inputs) {
  const auto exists = [&](const Path& name) {
    std::error_code ignored;
    return std::filesystem::exists(folder / name, ignored);
  };
  const auto file_of = [](size_t index) { return fmt::format("input_{}.pb", index); };
  size_t files = 0;
  while (exists(file_of(files))) ++files;
  if (files == 0 && exists("test_data_set_0")) {
    fail("{}: name one of the sets in this folder, such as {}", folder.string(),
         (folder / "test_data_set_0").string());
  }
  if (files == 0 && !exists("output_0.pb")) {
    fail("{}: it is a folder, but has no input_0.pb, as an ONNX test_data_set does", folder.string());
  }
  std::vector<Value> values;
  for (const Port& input : inputs) {
    if (values.size() < files) {
      values.push_back(read_value(folder / file_of(values.size()), input));
    } else if (input.optional) {
      values.push_back({.kind = ValueKind::kNone});
    }
  }
  if (files > inputs.size() || values.size() < inputs.size()) {
    fail("{} has {}, but the model takes {}", folder.string(),
         count_of(static_cast<int64_t>(files), "input file"), count_of(std::ssize(inputs), "input"));
  }
  return RowSource::of(std::move(values));
}

}  // namespace kilter
