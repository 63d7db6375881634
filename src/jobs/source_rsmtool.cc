#include "base/fail.h"
#include "base/text.h"
#include "jobs/rsmtool_files.h"
#include "jobs/sources.h"

namespace kilter {
namespace {

Conversion convert_rsmtool(const ConvertOptions& options) {
  const auto experiment = Experiment::find(options.source);
  if (!experiment) fail("{} is not an RSMTool experiment", options.source.string());
  Conversion conversion{.input_type = options.input_type.value_or(DType::kFloat64)};
  RsmtoolTables tables(options.common.reading.decimal, conversion.notes);
  RsmtoolModel model{.features = tables.features(experiment->required_table("feature"))};
  tables.read_postprocessing(experiment->required_table("postprocessing_params"), model);
  if (const Path path = experiment->file("_rsmtool.json"); !path.empty()) {
    const RsmtoolConfig config = read_rsmtool_config(path);
    model.standardises = config.standardises;
    for (RsmtoolModel::Feature& feature : model.features) feature.rule.clips = config.clips;
  }
  const Learner learner = tables.coefficients(experiment->required_table("coefficients"), model);
  conversion.bytes = to_onnx(model, learner, conversion.input_type);
  conversion.description = "RSMTool linear model, " + count_of(std::ssize(model.features), "feature");
  conversion.why_unverified = "it was built from the tables, and RSMTool itself has not been asked.";
  return conversion;
}

}  // namespace

constexpr SourceFormat kRsmtoolSource{
    [](const ConvertOptions& options) { return Experiment::find(options.source).has_value(); },
    convert_rsmtool};

}  // namespace kilter
