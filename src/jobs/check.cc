#include "base/fail.h"
#include "jobs/frame.h"
#include "jobs/lineup.h"

namespace kilter {
namespace {

// "1-model.onnx@ort.npz": the position keeps two targets of one name apart.
std::vector<Path> output_files_for(const CheckOptions& options) {
  std::vector<Path> files;
  for (size_t i = 0; !options.outputs_folder.empty() && i < options.targets.size(); ++i) {
    const std::string& text = options.targets[i];
    const std::string name = Path(text.substr(0, text.find(",lib="))).filename().string().substr(0, 200);
    files.push_back(options.outputs_folder / fmt::format("{}-{}.npz", i, name));
  }
  return files;
}

}  // namespace

Result check_job(const CheckOptions& options) {
  const std::vector<Path> output_files = output_files_for(options);
  return frame_job("check", options.common, {options.targets, output_files}, [&](Result& result) {
    if (options.targets.size() < 2) {
      fail("check needs a reference and at least one candidate, as in:\n  kilter check model.txt model.onnx");
    }
    accept_settings(options.check, result);
    result.config.emplace_back("threads", int64_t{options.common.run.threads});
    Lineup lineup(options.common, result);
    for (const std::string& target : options.targets) lineup.add(target);
    lineup.agree_on_input();
    const auto data = lineup.open_data_to_check();
    lineup.check(options.check, data.get(), output_files);
    lineup.record(data.get());
  });
}

}  // namespace kilter
