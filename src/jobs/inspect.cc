#include "kilter/inspect.h"

#include "base/fail.h"
#include "base/text.h"
#include "convert/lightgbm.h"
#include "convert/xgboost.h"
#include "jobs/describe_tflite.h"
#include "jobs/frame.h"

namespace kilter {
namespace {

ForestRecord describe_trees(const Path& file, const TreeModel& trees) {
  ForestRecord record{.file = file.string(),
                      .description = trees.description,
                      .trees = std::ssize(trees.forest.roots),
                      .splits = std::ssize(trees.forest.splits),
                      .leaves = static_cast<int64_t>(trees.forest.leaf_count()),
                      .features = trees.features.names};
  for (const size_t column : trees.categorical_columns)
    record.categorical.push_back(record.features.at(column));
  return record;
}

}  // namespace

Result inspect_job(const InspectJobOptions& options) {
  const CommonOptions& common = options.common;
  return frame_job("inspect", common, {{options.model.string()}, {}}, [&](Result& result) {
    if (is_pickle_file(options.model)) {
      fail(
          "{} is a pickle, and loading one runs whatever code is in it. If you trust it, try:\n"
          "  kilter run {} --list-io --allow-pickle",
          options.model.string(), shell_word(options.model.string()));
    }
    if (is_meant_as_tflite(options.model)) {
      result.tflite = describe_tflite(options.model);
      return;
    }
    if (is_lightgbm_file(options.model)) {
      result.forest = describe_trees(options.model, read_lightgbm(options.model).trees);
      return;
    }
    if (is_xgboost_file(options.model)) {
      const XgboostModel model = read_xgboost(options.model);
      result.forest = describe_trees(options.model, model.trees);
      for (const std::string& note : model.notes) result.note(note);
      return;
    }
    const InspectOptions wanted{
        .compile = {common.run.level, common.run.device, common.run.fallback,
                    common.run.fallback ? fallback_library() : Path()},
        .choose_shapes =
            [&](const std::vector<Port>& inputs) { return InputShapes(inputs, common.shapes).shapes(); },
        .keep_graphs = options.passes};
    result.inspection = {options.model.string(), common.run.level, inspect(options.model, wanted)};
  });
}

}  // namespace kilter
