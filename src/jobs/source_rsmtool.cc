#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "convert/sketch.h"
#include "jobs/rsmtool_files.h"
#include "jobs/sources.h"

namespace kilter {
namespace {

// RSMTool's own learners, which are the ones that it writes coefficients for.
constexpr auto kLinearLearners =
    std::to_array<std::string_view>({"LinearRegression", "EqualWeightsLR", "RebalancedLR", "ScoreWeightedLR",
                                     "NNLR", "NNLRIterative", "LassoFixedLambda", "LassoFixedLambdaThenLR",
                                     "LassoFixedLambdaThenNNLR", "PositiveLassoCV", "PositiveLassoCVThenLR"});

void warn_of_zeros(const RsmtoolModel& model, std::vector<std::string>& notes) {
  for (const auto& [name, rule, mean, sd, sign] : model.features) {
    if (!rule.clips || (rule.mean != 0 && rule.sd != 0)) continue;
    notes.push_back(fmt::format(
        "Warning: {} has a {} of exactly 0. RSMTool takes that for not given and uses each batch's, so its "
        "clipping depends on the batch. This model always clips it to [{:g}, {:g}].",
        quote(name), rule.mean == 0 ? "train_mean" : "train_sd", rule.low(), rule.high()));
  }
}

Conversion scoring_conversion(const RsmtoolModel& model, const Learner& learner, const std::string& title,
                              const ConvertOptions& options) {
  if (options.rounding) fail("--round is for the thresholds of LightGBM's trees; leave it out");
  if (!options.common.feature_names.empty())
    fail("an RSMTool model's features have the names in its feature file; leave out --feature-names");
  const DType input_type = options.input_type.value_or(DType::kFloat64);
  Conversion conversion{
      .bytes = to_onnx(model, learner, input_type),
      .description = fmt::format("{}, {}", title, count_of(std::ssize(model.features), "feature")),
      .input_type = input_type};
  warn_of_zeros(model, conversion.notes);
  if (!options.statistics.empty())
    conversion.side_files.push_back({options.statistics, statistics_json(model)});
  return conversion;
}

Conversion lone_learner_conversion(const Sketch& sketch, const Signature& signature, const std::string& title,
                                   const ConvertOptions& options) {
  const Features features = features_from_metadata(signature.metadata).value_or(Features{});
  const DType type = options.input_type.value_or(DType::kFloat64);
  GraphBuilder graph(title);
  const std::string input = graph.input("input", type, {std::ssize(features.names)});
  const auto results =
      sketch.add_to(graph, type == DType::kFloat64 ? input : graph.cast(input, DType::kFloat64));
  for (size_t i = 0; i < results.size(); ++i) {
    const Port& port = signature.outputs.at(i);
    const Dims dims = port.dims.value_or(Dims{});
    const DType dtype = is_floating(port.dtype) ? type : port.dtype;
    graph.output(dtype == port.dtype ? results[i] : graph.cast(results[i], dtype), port.name, dtype,
                 dims.size() == 2 ? Shape{dims[1].size} : Shape{});
  }
  return {.bytes = graph.finish(write_metadata(features, {}, {type})),
          .description = fmt::format("{}, {}", title, count_of(std::ssize(features.names), "feature")),
          .input_type = type};
}

Target python_target(const Path& pickle, const RsmtoolSettings& settings) {
  Target target = make_target(pickle, "python");
  target.rsmtool_settings = settings_json(settings);
  return target;
}

// Nothing if RSMTool's own scores can be asked for.
std::optional<std::string> why_unverified(const Experiment& experiment, const RsmtoolSettings& settings,
                                          const ConvertOptions& options) {
  const Path pickle = experiment.file(".model");
  std::string why = "--allow-pickle, which lets " + experiment.id + ".model run its code, was not given";
  if (pickle.empty()) {
    why = fmt::format("there is no {}.model to ask", experiment.id);
  } else if (!options.verify) {
    why = "--no-verify was given";
  } else if (options.common.run.allow_pickle) {
    try {
      const Runner loaded(python_target(pickle, settings), options.common.run);
      return std::nullopt;
    } catch (const Error& error) {
      // With --python, the user has said where it should load. One that does not fit the tables has loaded.
      const bool lacks_module =
          std::string_view(error.what()).find("needs the module") != std::string_view::npos;
      if (!options.common.run.python.empty() || !lacks_module) throw;
      why = error.what();
    }
  }
  return fmt::format(
      "it was built from the tables, and not compared with RSMTool: {}. {} a Python that has RSMTool, "
      "run:\n  kilter check {} {}{} --allow-pickle --python PATH",
      why, pickle.empty() ? "With that file and" : "With", shell_word(options.source.string()),
      shell_word(options.output.string()), options.common.rsmtool.as_flags());
}

Conversion convert_tables(const Experiment& experiment, RsmtoolSettings settings,
                          const ConvertOptions& options, std::vector<std::string>& notes) {
  if (!settings.calibration || !settings.trim_min || !settings.trim_max)
    experiment.required_table("postprocessing_params");
  if (settings.config.expects_scores) fail("expected scores need a classifier, and this is a linear model");
  settings.trim_tolerance = settings.trim_tolerance.value_or(RsmtoolModel::Trim::kUsualTolerance);
  const RsmtoolModel model = with_context([&] { return options.source.string(); },
                                          [&] { return model_from_json(settings_json(settings)); });
  const Learner learner = RsmtoolTables(options.common.reading.decimal, notes)
                              .coefficients(experiment.table("coefficients"), model);
  Conversion conversion = scoring_conversion(model, learner, "RSMTool linear model", options);
  if (const auto why = why_unverified(experiment, settings, options)) {
    conversion.why_unverified = *why;
  } else {
    conversion.reference = make_target(experiment.file(".model"), "python");
  }
  return conversion;
}

Conversion convert_rsmtool(const ConvertOptions& options) {
  std::vector<std::string> notes;
  const RsmtoolSettings settings = read_rsmtool_settings(options.source, options.common, notes);
  if (settings.config.had_own_thresholds && settings.config.clips) {
    notes.emplace_back(
        "Training clipped at the feature file's own thresholds. Like rsmpredict, this model clips at 4 "
        "standard deviations.");
  }
  const auto experiment = Experiment::find(options.source);
  const std::string& learner = settings.config.learner;
  // Coefficients beside another learner are left from an earlier run.
  const bool is_linear = experiment && !experiment->table("coefficients").empty() &&
                         (learner.empty() || std::ranges::count(kLinearLearners, learner) > 0);
  Conversion conversion;
  if (is_linear) {
    conversion = convert_tables(*experiment, settings, options, notes);
  } else {
    if (experiment && experiment->file(".model").empty()) {
      const std::string start = (experiment->folder / experiment->id).string();
      if (!experiment->table("coefficients").empty())
        fail("{}.model is missing, and coefficients do not describe its learner, {}", start, quote(learner));
      fail("{0}_coefficients.csv and {0}.model are both missing, so there is no learner", start);
    }
    const Target target = python_target(experiment ? experiment->file(".model") : options.source, settings);
    Runner runner(target, options.common.run);
    conversion = convert_skll(runner, target, options);
  }
  conversion.notes.insert(conversion.notes.begin(), notes.begin(), notes.end());
  return conversion;
}

}  // namespace

Conversion convert_skll(Runner& runner, const Target& target, const ConvertOptions& options) {
  PythonPacket reply = runner.ask({R"({"request": "export"})"});
  const Sketch sketch{std::move(reply.json), std::move(reply.files)};
  const std::string settings = sketch.settings();
  const std::string title = sketch.title();
  Conversion conversion;
  if (settings.empty()) {
    conversion = lone_learner_conversion(sketch, runner.signature(), title, options);
  } else {
    const RsmtoolModel model =
        with_context([&] { return options.source.string(); }, [&] { return model_from_json(settings); });
    const auto learner = [&](GraphBuilder& graph, const std::string& input) {
      return sketch.add_to(graph, input).at(0);
    };
    conversion = scoring_conversion(model, learner, title, options);
  }
  conversion.reference = target;
  return conversion;
}

constexpr SourceFormat kRsmtoolSource{[](const ConvertOptions& options) {
                                        return Experiment::find(options.source) ||
                                               !options.common.rsmtool.as_flags().empty();
                                      },
                                      convert_rsmtool};

}  // namespace kilter
