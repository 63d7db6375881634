#pragma once

// What `convert` reads. A new format is one source_*.cc and one row in sources.cc.

#include <optional>
#include <string>
#include <vector>

#include "convert/tree_model.h"
#include "jobs/jobs.h"
#include "runtimes/target.h"

namespace kilter {

struct Conversion {
  struct SideFile {
    Path path;
    std::string bytes;
  };

  double float32_drift = 0;  // how far XGBoost's own rounding may move its scores
  std::string bytes;         // the ONNX file
  std::string description;   // "LightGBM binary, 100 trees, 30 features"
  DType input_type = DType::kFloat64;
  std::vector<std::string> notes;
  std::vector<SideFile> side_files;  // written only if the model is
  // What to verify against. Without one, `why_unverified` ends the sentence "FILE is unverified: ".
  std::optional<Target> reference;
  std::string why_unverified;
  std::string advice_if_wrong;  // if another converter wrote the graph; for when every runtime differs
};

struct SourceFormat {
  // By the content of `options.source`, which may be a folder.
  bool (*recognises)(const ConvertOptions& options);
  // Without `options.input_type`, the input has the type that the source computes in.
  Conversion (*convert)(const ConvertOptions& options);
};

extern const SourceFormat kXgboostSource;
extern const SourceFormat kLightGbmSource;
extern const SourceFormat kPickleSource;
extern const SourceFormat kRsmtoolSource;

// Converts `options.source` as the first format that recognises it.
Conversion convert_source(const ConvertOptions& options);

// A SKLL learner or RSMTool modeler, which `runner` has loaded as `target`.
Conversion convert_skll(Runner& runner, const Target& target, const ConvertOptions& options);

// Everything but the reference.
Conversion conversion_of(const TreeModel& model, const Precision& precision);

}  // namespace kilter
