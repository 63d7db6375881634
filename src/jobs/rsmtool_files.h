#pragma once

// Finds and reads the tables of an RSMTool experiment.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/rsmtool.h"
#include "jobs/jobs.h"

namespace kilter {

// The files that start with one experiment's id.
struct Experiment {
  // `source` is an experiment's folder, its output/ folder, or a .model or feature file in that. Nothing if
  // it is any other file. Throws for a folder that does not hold exactly one experiment.
  static std::optional<Experiment> find(const Path& source);

  // A target that is an experiment's folder stands for its .model file. Any other stays as it is.
  static std::string model_named_by(const std::string& target);

  // Those that converting `source` may read.
  static std::vector<std::string> files_of(const Path& source);

  // Each is empty if there is no such file.
  Path file(std::string_view ending) const;
  Path table(std::string_view kind) const;

  Path required_table(std::string_view kind) const;

  Path folder;
  std::string id;
};

// Errors name the file. What the user should know of the reading goes to `notes`.
class RsmtoolTables {
 public:
  RsmtoolTables(DecimalMark decimal, std::vector<std::string>& notes) : decimal_(decimal), notes_(notes) {}

  std::vector<RsmtoolModel::Feature> features(const Path& path);
  void read_postprocessing(const Path& path, RsmtoolSettings& settings);
  Learner coefficients(const Path& path, const RsmtoolModel& model);

 private:
  struct Row {
    std::vector<double> numbers;
    std::vector<std::string> texts;
  };

  std::vector<Row> read(const Path& path, const std::vector<std::string>& numbers,
                        const std::vector<std::string>& texts);

  DecimalMark decimal_;
  std::vector<std::string>& notes_;
};

// From the experiment that `source` belongs to, if any. The flags override its files.
RsmtoolSettings read_rsmtool_settings(const Path& source, const CommonOptions& options,
                                      std::vector<std::string>& notes);

}  // namespace kilter
