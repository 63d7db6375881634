#include "base/fail.h"
#include "base/output_file.h"
#include "base/text.h"
#include "convert/to_onnx.h"
#include "jobs/frame.h"
#include "jobs/timing.h"
#include "runtimes/catalog.h"

namespace kilter {
namespace {

std::string converted_bytes(const ConvertOptions& options, Result& result) {
  LightGbmModel model = read_lightgbm(options.source);
  rename_features(model.trees.features, options.common);
  model.trees.features = resolve_categories(model, options.common.categorical);
  std::string bytes = to_onnx(model.trees, {options.input_type, options.rounding.value_or(Rounding::kDown)});
  result.conversion = {
      .source = options.source.string(),
      .description = fmt::format("{}, {}, {}", model.trees.description,
                                 count_of(std::ssize(model.trees.forest.roots), "tree"),
                                 count_of(std::ssize(model.trees.features.names), "feature")),
      .input_type = std::string(name_of(options.input_type))};
  return bytes;
}

void note_unverified(const ConvertOptions& options, const std::string& reason, Result& result) {
  const auto word = [](const Path& path) { return shell_word(path.string()); };
  std::string command = fmt::format("kilter check {} {}", word(options.source), word(options.output));
  // Only convert knows what rows a file with thresholds rounded to nearest is meant to match.
  if (options.rounding == Rounding::kNearest) {
    command = fmt::format("kilter convert {} -o {} --input-type float32 --round nearest",
                          word(options.source), word(options.output));
    for (const std::string& name : options.common.categorical)
      command += " --categorical " + shell_word(name);
  }
  if (!options.common.input.empty()) command += " --input " + word(options.common.input);
  if (!options.common.feature_names.empty())
    command += " --feature-names " + word(options.common.feature_names);
  result.note(fmt::format("{} is unverified: {}\n  {}", options.output.string(), reason, command));
}

std::string advice_after_mismatch(const ConvertOptions& options) {
  if (options.input_type == DType::kFloat64 || options.common.input.empty()) {
    return "Unless --atol or --rtol is tighter than the model's rounding, this is a fault in Kilter or in "
           "the "
           "runtime; please report it.";
  }
  return fmt::format(
      "No float32 model is exact for float64 data. Leave out --input-type{}, or keep the file anyway "
      "with --no-verify.",
      options.rounding == Rounding::kNearest ? " and --round" : ", try --round nearest");
}

void verify(const ConvertOptions& options, const OutputFile& file, Result& result) {
  Lineup lineup(options.common, result);
  lineup.add(make_target(options.source, "lightgbm"));
  for (const char* runtime : {"native", "ort"}) {
    if (runtime == std::string_view("ort") && !runtime_status(runtime).available) continue;
    Target target = make_target(options.output, runtime);
    target.file = file.temporary_path();
    lineup.add(target);
  }
  lineup.agree_on_input();

  const BenchSettings brief{.seconds = 0.05, .seed = options.common.seed};
  const auto data = open_sampled(lineup, brief);
  CheckSettings settings = options.check;
  settings.widen_built_rows = options.rounding == Rounding::kNearest;
  lineup.check(settings, data.get());
  result.settle_verdict();
  if (result.verdict == Verdict::kPass) time_lineup(lineup, data.get(), brief, options.common, result);
  lineup.record(data.get());
  result.settle_verdict();
  for (Comparison& comparison : result.comparisons) {
    if (comparison.verdict == Verdict::kFail) comparison.advice = advice_after_mismatch(options);
  }
}

}  // namespace

Result convert_job(const ConvertOptions& options) {
  return frame_job(
      "convert", options.common, {{options.source.string()}, {options.output}}, [&](Result& result) {
        if (options.rounding && options.input_type != DType::kFloat32) {
          fail("--round goes with --input-type float32: a float64 model keeps its thresholds as they are");
        }
        if (options.output.empty()) fail("name the file to write with -o");
        accept_settings(options.check, result);
        result.config.emplace_back("input_type", std::string(name_of(options.input_type)));
        result.config.emplace_back("round",
                                   std::string(options.rounding == Rounding::kNearest ? "nearest" : "down"));
        const std::string bytes = converted_bytes(options, result);
        OutputFile file(options.output);
        file.write(bytes);

        bool verified = false;
        std::string reason = "--no-verify was given. To verify it, run:";
        if (options.verify) {
          const RuntimeStatus library = runtime_status("lightgbm");
          verified = library.available;
          reason =
              fmt::format("there is no LightGBM library to compare it with{}. Install one ({}), then run:",
                          library.path.empty() ? "" : " (" + library.problem + ")", library.install_hint);
        }
        if (verified) verify(options, file, result);
        if (result.verdict != Verdict::kPass) {
          result.note(options.output.string() + " was not written" +
                      (result.verdict == Verdict::kFail ? "." : "; --no-verify writes it unchecked."));
          return;
        }
        file.commit();
        result.written.push_back(options.output.string());
        if (result.conversion) result.conversion->verified = verified;
        if (!verified) note_unverified(options, reason, result);
      });
}

}  // namespace kilter
