#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/feature_rules.h"
#include "convert/graph_builder.h"
#include "convert/metadata.h"

namespace kilter {

// All of an RSMTool model but its learner.
struct RsmtoolModel {
  struct Feature {
    std::string name;
    FeatureRule rule;
    double transformed_mean = 0;
    double transformed_sd = 1;
    double sign = 1;
  };

  // From `raw` to `scale`.
  struct Calibration {
    double human_mean = 0;
    double human_sd = 1;
    double prediction_mean = 0;
    double prediction_sd = 1;
  };

  struct Trim {
    static constexpr double kUsualTolerance = 0.4998;

    double min = 0;
    double max = 0;
    double tolerance = kUsualTolerance;

    double low() const { return min - tolerance; }
    double high() const { return max + tolerance; }
  };

  std::vector<std::string> feature_names() const;

  std::vector<Feature> features;
  bool standardises = true;
  Calibration calibration;
  Trim trim;
};

// Adds the nodes that take the prepared features, float64 [N, features], to `raw`, float64 [N].
using Learner = std::function<std::string(GraphBuilder& graph, const std::string& features)>;

Learner linear_learner(const std::vector<double>& coefficients, double intercept);

// The bytes of an ONNX file that has passed the checker. It computes in float64, whatever its input's type.
std::string to_onnx(const RsmtoolModel& model, const Learner& learner, DType input_type);

// The file that --statistics names.
std::string statistics_json(const RsmtoolModel& model);

// What to_onnx stored. Empty for any other model. Throws if it is damaged.
FeatureRules rules_from_metadata(const Metadata& metadata);

// What matters of <id>_rsmtool.json.
struct RsmtoolConfig {
  std::string learner;
  bool clips = true;
  bool standardises = true;
  bool expects_scores = false;
  bool had_own_thresholds = false;  // in training only
};

RsmtoolConfig read_rsmtool_config(const Path& path);

// What files and flags say of a model. A pickled modeler may hold the rest.
struct RsmtoolSettings {
  std::vector<RsmtoolModel::Feature> features;
  std::optional<RsmtoolModel::Calibration> calibration;
  std::optional<double> trim_min;
  std::optional<double> trim_max;
  std::optional<double> trim_tolerance;
  RsmtoolConfig config;
};

// A JSON object with RSMTool's own keys, for the Python worker. Empty if nothing is set.
std::string settings_json(const RsmtoolSettings& settings);

// From such an object that lacks nothing. Throws if no score could be computed with its values.
RsmtoolModel model_from_json(std::string_view settings);

// The file that --calibration names.
RsmtoolModel::Calibration read_calibration(const Path& path);

// For the graph that to_onnx writes.
Metadata rsmtool_metadata(const RsmtoolModel& model, DType input_type);

}  // namespace kilter
