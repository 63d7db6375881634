#include "jobs/rsmtool_files.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/elements.h"
#include "base/encoding.h"
#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

namespace fs = std::filesystem;

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// The id of the experiment whose feature file this is.
std::optional<std::string> id_of(const Path& file) {
  constexpr std::string_view kKind = "_feature";
  const std::string stem = file.stem().string();
  const std::string ending = file.extension().string();
  // macOS puts a ._NAME beside each file in an archive.
  if (!stem.ends_with(kKind) || stem.starts_with("._")) return std::nullopt;
  if (ending != ".csv" && ending != ".tsv" && ending != ".xlsx") return std::nullopt;
  return stem.substr(0, stem.size() - kKind.size());
}

std::vector<std::string> ids_in(const Path& folder) {
  std::set<std::string> ids;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (const auto id = id_of(entry.path())) ids.insert(*id);
  }
  return {ids.begin(), ids.end()};
}

Transform transform_named(std::string_view name) {
  const auto* found = std::ranges::find(kTransforms, ascii_lower(name),
                                        [](const Transform& one) { return ascii_lower(one.name); });
  if (found == kTransforms.end())
    fail("expected the transform raw, org, sqrt, log, inv, addOneInv or addOneLn, found {}", quote(name));
  return *found;
}

// The table reader words its messages for a model's data.
std::string reworded(std::string message) {
  for (const auto& [old_words, new_words] : std::initializer_list<std::pair<std::string_view, const char*>>{
           {"no column for the features ", "no columns "},
           {"no column for the feature ", "no column "},
           {"no column for --keep ", "no column "},
           {"match --keep ", "match "},
           {"match the feature ", "match "},
           {"a header with the features ", "a header with "},
           {", or leave the cell empty if it is missing", ""}}) {
    if (const size_t at = message.find(old_words); at != std::string::npos)
      message.replace(at, old_words.size(), new_words);
  }
  return message;
}

}  // namespace

std::string RsmtoolOptions::as_flags() const {
  std::string flags;
  if (!features.empty()) flags += " --features " + shell_word(features.string());
  if (!calibration.empty()) flags += " --calibration " + shell_word(calibration.string());
  if (trim_min) flags += fmt::format(" --trim-min {}", *trim_min);
  if (trim_max) flags += fmt::format(" --trim-max {}", *trim_max);
  if (trim_tolerance) flags += fmt::format(" --trim-tolerance {}", *trim_tolerance);
  return expected_scores ? flags + " --expected-scores" : flags;
}

std::optional<Experiment> Experiment::find(const Path& source) {
  std::error_code ignored;
  if (!fs::is_directory(source, ignored)) {
    const Experiment own{source.parent_path(), id_of(source).value_or(source.stem().string())};
    const bool belongs = id_of(source) || (source.extension() == ".model" && !own.table("feature").empty());
    return belongs && is_file(source) ? std::optional(own) : std::nullopt;
  }
  for (const Path& folder : {source / "output", source}) {
    const std::vector<std::string> ids = ids_in(folder);
    if (ids.empty()) continue;
    Experiment first{folder, ids[0]};
    if (ids.size() == 1) return first;
    fail("{} holds the experiments {}; name one by its .model or feature file, as in:\n  {}", folder.string(),
         quote_some(ids),
         shell_word((first.file(".model").empty() ? first.table("feature") : first.file(".model")).string()));
  }
  fail("{} is a folder, but not an RSMTool experiment: neither it nor its output/ has an ID_feature.csv",
       source.string());
}

std::string Experiment::model_named_by(const std::string& target) {
  const bool is_named = id_of(target) || !ids_in(target).empty() || !ids_in(Path(target) / "output").empty();
  const auto experiment = is_named && !target.empty() ? find(target) : std::nullopt;
  if (!experiment) return target;
  const Path model = experiment->file(".model");
  if (model.empty()) {
    fail("{}.model is missing, and RSMTool cannot score without it",
         (experiment->folder / experiment->id).string());
  }
  return model.string();
}

std::vector<std::string> Experiment::files_of(const Path& source) {
  std::vector<std::string> files;
  for (const Path& folder : {source / "output", source, source.parent_path() / "."}) {
    for (const std::string& id : ids_in(folder)) {
      const Experiment one{folder, id};
      for (const Path& file : {one.file(".model"), one.file("_rsmtool.json"), one.table("feature"),
                               one.table("postprocessing_params"), one.table("coefficients")})
        files.push_back(file.string());
    }
  }
  return files;
}

Path Experiment::file(std::string_view ending) const {
  const Path path = folder / (id + std::string(ending));
  return is_file(path) ? path : Path();
}

Path Experiment::table(std::string_view kind) const {
  for (const char* ending : {"csv", "tsv", "xlsx"}) {
    if (Path path = file(fmt::format("_{}.{}", kind, ending)); !path.empty()) return path;
  }
  return {};
}

Path Experiment::required_table(std::string_view kind) const {
  Path path = table(kind);
  if (path.empty()) fail("{}_{}.csv is missing; RSMTool writes it in training", (folder / id).string(), kind);
  return path;
}

std::vector<RsmtoolTables::Row> RsmtoolTables::read(const Path& path, const std::vector<std::string>& numbers,
                                                    const std::vector<std::string>& texts) {
  if (extension_of(path) == ".xlsx") fail("{} is a workbook; save it as CSV, beside it", path.string());
  if (!needs_features(path)) fail("{} is not a table", path.string());
  std::vector<Row> rows;
  try {
    const Port input{.name = "table", .dtype = DType::kFloat64};
    const auto source = RowSource::open(path, {&input, 1}, {numbers}, {decimal_, texts});
    while (const auto values = source->next(1)) {
      Row row{to_vector<double>(values->at(0).tensor)};
      for (const NamedTensor& column : source->kept()) row.texts.push_back(element_text(column.tensor, 0));
      rows.push_back(std::move(row));
    }
    std::ranges::copy(source->notes(), std::back_inserter(notes_));
  } catch (const Error& error) {
    throw Error(reworded(error.what()));
  }
  if (rows.empty()) fail("{} has no rows", path.string());
  for (const Row& row : rows) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (std::isfinite(row.numbers[i])) continue;
      fail("{}: {}{} is {}", path.string(), numbers[i], texts.empty() ? "" : " of " + quote(row.texts[0]),
           std::isnan(row.numbers[i]) ? "missing" : "infinite");
    }
  }
  return rows;
}

std::vector<RsmtoolModel::Feature> RsmtoolTables::features(const Path& path) {
  std::vector<RsmtoolModel::Feature> features;
  std::set<std::string> names;
  for (const Row& row :
       read(path, {"train_mean", "train_sd", "train_transformed_mean", "train_transformed_sd", "sign"},
            {"feature", "transform"})) {
    const std::string name(trim(row.texts[0]));
    if (name.empty()) fail("{}: a feature has no name", path.string());
    with_context([&] { return fmt::format("{}: feature {}", path.string(), quote(name)); },
                 [&] {
                   const std::vector<double>& number = row.numbers;
                   if (!names.insert(name).second) fail("it is listed twice");
                   if (number[1] < 0 || number[3] < 0) fail("a standard deviation is negative");
                   if (std::abs(number[4]) != 1) fail("expected the sign 1 or -1, found {}", number[4]);
                   const FeatureRule rule{transform_named(trim(row.texts[1])), number[0], number[1]};
                   if (!std::isfinite(rule.high() - rule.low())) fail("its clipping bounds overflow");
                   features.push_back({name, rule, number[2], number[3], number[4]});
                 });
  }
  return features;
}

void RsmtoolTables::read_postprocessing(const Path& path, RsmtoolSettings& settings) {
  std::vector<std::string> columns = {"h1_mean",  "h1_sd",   "train_predictions_mean", "train_predictions_sd",
                                      "trim_min", "trim_max"};
  // Old files lack this column.
  const bool has_tolerance = ascii_lower(read_text_file(path)).find("tolerance") != std::string::npos;
  if (has_tolerance) columns.emplace_back("trim_tolerance");
  const std::vector<Row> rows = read(path, columns, {});
  if (rows.size() > 1) fail("{}: expected one row of values, found {}", path.string(), rows.size());
  const std::vector<double>& number = rows[0].numbers;
  settings.calibration = {number[0], number[1], number[2], number[3]};
  settings.trim_min = number[4];
  settings.trim_max = number[5];
  settings.trim_tolerance = has_tolerance ? number[6] : RsmtoolModel::Trim::kUsualTolerance;
}

Learner RsmtoolTables::coefficients(const Path& path, const RsmtoolModel& model) {
  std::map<std::string, double> listed;
  for (const Row& row : read(path, {"coefficient"}, {"feature"})) {
    if (!listed.emplace(trim(row.texts[0]), row.numbers[0]).second)
      fail("{}: {} is listed twice", path.string(), quote(row.texts[0]));
  }
  const auto take = [&](const std::string& name) {
    const auto entry = listed.extract(name);
    if (entry.empty()) fail("{}: it has no row for {}", path.string(), quote(name));
    return entry.mapped();
  };
  const double intercept = take("Intercept");
  std::vector<double> weights(model.features.size());
  std::ranges::transform(model.features, weights.begin(), take, &RsmtoolModel::Feature::name);
  if (!listed.empty())
    fail("{}: {} has a coefficient, but no row in the feature file", path.string(),
         quote(listed.begin()->first));
  return linear_learner(weights, intercept);
}

RsmtoolSettings read_rsmtool_settings(const Path& source, const CommonOptions& options,
                                      std::vector<std::string>& notes) {
  const RsmtoolOptions& flags = options.rsmtool;
  RsmtoolTables tables(options.reading.decimal, notes);
  RsmtoolSettings settings;
  Path features = flags.features;
  if (const auto experiment = Experiment::find(source)) {
    if (features.empty()) features = experiment->table("feature");
    // A loose set may be named as an experiment's files are, and a modeler holds these values itself.
    if (!experiment->table("postprocessing_params").empty())
      tables.read_postprocessing(experiment->table("postprocessing_params"), settings);
    if (const Path path = experiment->file("_rsmtool.json"); !path.empty())
      settings.config = read_rsmtool_config(path);
  }
  if (!features.empty()) settings.features = tables.features(features);
  if (!flags.calibration.empty()) settings.calibration = read_calibration(flags.calibration);
  const auto accept = [](const char* flag, std::optional<double> given, std::optional<double>& setting) {
    if (given && !std::isfinite(*given)) fail("{} must be a finite number, not {}", flag, *given);
    if (given) setting = given;
  };
  accept("--trim-min", flags.trim_min, settings.trim_min);
  accept("--trim-max", flags.trim_max, settings.trim_max);
  accept("--trim-tolerance", flags.trim_tolerance, settings.trim_tolerance);
  settings.config.expects_scores |= flags.expected_scores;
  return settings;
}

}  // namespace kilter
