#include <algorithm>
#include <limits>

#include "base/encoding.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "runtimes/worker/adapter.h"

namespace kilter {
namespace {

constexpr int kFloat64 = 1;
constexpr int kNormalPrediction = 0;
constexpr int kAllIterations = -1;
constexpr size_t kNone = std::string::npos;

// The parts of LightGBM's c_api.h that are used. They are the same from 3.0 on.
struct Api {
  explicit Api(const Path& path) : library(path, "LightGBM") {}

  void check(int status) const {
    if (status != 0) fail("LightGBM says: {}", printable(trim(last_error())));
  }

  SharedLibrary library;
  const char* (*last_error)() = library.symbol("LGBM_GetLastError");
  int (*set_log)(void (*)(const char*)) = library.symbol("LGBM_RegisterLogCallback");
  int (*load)(const char* text, int* iterations,
              void** booster) = library.symbol("LGBM_BoosterLoadModelFromString");
  int (*free_booster)(void*) = library.symbol("LGBM_BoosterFree");
  int (*count_features)(void*, int*) = library.symbol("LGBM_BoosterGetNumFeature");
  int (*count_classes)(void*, int*) = library.symbol("LGBM_BoosterGetNumClasses");
  int (*predict_matrix)(void* booster, const void* data, int type, int32_t rows, int32_t columns,
                        int row_major, int prediction, int first_iteration, int iterations,
                        const char* parameters, int64_t* count,
                        double* scores) = library.symbol("LGBM_BoosterPredictForMat");
  int (*prepare_row)(void* booster, int prediction, int first_iteration, int iterations, int type,
                     int32_t columns, const char* parameters,
                     void** config) = library.symbol("LGBM_BoosterPredictForMatSingleRowFastInit");
  int (*predict_row)(void* config, const void* data, int64_t* count,
                     double* scores) = library.symbol("LGBM_BoosterPredictForMatSingleRowFast");
  int (*free_row_config)(void*) = library.symbol("LGBM_FastConfigFree");
};

// The library has no call for its version, so its package is asked.
std::string version_of(const Path& library) {
  const Api usable(library);
  const Path package = library.parent_path().parent_path();
  std::error_code error;
  if (std::filesystem::is_regular_file(package / "VERSION.txt", error)) {
    return printable(trim(read_file(package / "VERSION.txt")));
  }
  for (const auto& entry : std::filesystem::directory_iterator(package / "conda-meta", error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("liblightgbm-")) return std::string(split(name, '-')[1]);
  }
  return {};
}

// The header's line that starts with `key`, after a line end; empty if there is none.
std::string_view header_line(std::string_view text, std::string_view key) {
  const std::string_view header = text.substr(0, text.find("\nTree="));
  const size_t start = header.find(key);
  return start == kNone ? "" : header.substr(start, header.find('\n', start + 1) - start);
}

// LightGBM seeks by `tree_sizes` unchecked, and crashes on a file that was cut or edited. Without
// that line it reads tree after tree and reports what is wrong, but would not miss a tree.
void drop_tree_sizes(std::string& text) {
  if (text.find("\nend of trees") == kNone) {
    fail("this is not a whole LightGBM text model: the line 'end of trees' is missing");
  }
  const std::string_view line = header_line(text, "\ntree_sizes=");
  if (line.empty()) return;
  const std::string_view sizes = trim(line.substr(line.find('=') + 1));
  const int64_t listed = sizes.empty() ? 0 : std::ranges::count(sizes, ' ') + 1;
  int64_t present = 0;
  for (size_t at = text.find("\nTree="); at != kNone; at = text.find("\nTree=", at + 1)) ++present;
  if (listed != present) fail("tree_sizes lists {}, but the file has {}", count_of(listed, "tree"), present);
  text.erase(line.data() - text.data(), line.size());
}

bool is_classifier(std::string_view text) {
  const std::string_view line = header_line(text, "\nobjective=");
  return line.starts_with("\nobjective=binary") || line.starts_with("\nobjective=multiclass");
}

class LightGbmModel final : public LoadedModel {
 public:
  explicit LightGbmModel(const LoadRequest& request)
      : api_(request.library), parameters_(fmt::format("num_threads={} verbosity=-1", request.threads)) {
    api_.check(api_.set_log([](const char* /*line*/) {}));
    std::string text = read_text_file(request.model);
    drop_tree_sizes(text);
    int iterations = 0;
    void* booster = nullptr;
    api_.check(api_.load(text.c_str(), &iterations, &booster));
    booster_.reset(booster);
    api_.check(api_.count_features(booster, &features_));
    api_.check(api_.count_classes(booster, &classes_));

    const auto matrix = [](const char* name, int columns) {
      return Port{name, ValueKind::kTensor, DType::kFloat64, Dims{Dim("N"), columns}};
    };
    signature_.inputs = {matrix("input", features_)};
    signature_.outputs = {matrix(is_classifier(text) ? "probabilities" : "variable", classes_)};
  }

  const Signature& signature() const override { return signature_; }
  std::string description() const override { return "CPU, C API"; }

  std::vector<Value> run(const Feed& feed) override {
    Tensor scores = scores_for(feed);
    if (scores.size() > 0) predict_matrix(feed[0].tensor, scores);
    return {Value{.tensor = std::move(scores)}};
  }

  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    void* config = nullptr;
    api_.check(api_.prepare_row(booster_.get(), kNormalPrediction, 0, kAllIterations, kFloat64, features_,
                                parameters_.c_str(), &config));
    row_config_.reset(config);
    Tensor scores = scores_for(feeds[0]);
    const auto by_row = [this, feeds, scores](size_t feed) mutable {
      predict_rows(feeds[feed][0].tensor, scores);
    };
    const auto at_once = [this, feeds, scores](size_t feed) mutable {
      predict_matrix(feeds[feed][0].tensor, scores);
    };
    if (scores.shape()[0] == 1) return {{"LGBM_BoosterPredictForMatSingleRowFast", by_row}};
    return {{"LGBM_BoosterPredictForMat", at_once},
            {"LGBM_BoosterPredictForMatSingleRowFast (row by row)", by_row}};
  }

 private:
  using Handle = std::unique_ptr<void, int (*)(void*)>;

  Tensor scores_for(const Feed& feed) const {
    const int64_t rows = feed[0].tensor.shape()[0];
    if (rows > std::numeric_limits<int32_t>::max())
      fail("LightGBM cannot take {} rows at once", grouped(rows));
    return {DType::kFloat64, {rows, classes_}};
  }

  void predict_matrix(const Tensor& rows, Tensor& scores) const {
    int64_t count = 0;
    api_.check(api_.predict_matrix(booster_.get(), rows.data(), kFloat64,
                                   static_cast<int32_t>(rows.shape()[0]), features_, /*row_major=*/1,
                                   kNormalPrediction, 0, kAllIterations, parameters_.c_str(), &count,
                                   scores.data<double>()));
  }

  void predict_rows(const Tensor& rows, Tensor& scores) const {
    for (int64_t row = 0, end = scores.shape()[0], count = 0; row < end; ++row) {
      api_.check(api_.predict_row(row_config_.get(), rows.data<double>() + row * features_, &count,
                                  scores.data<double>() + row * classes_));
    }
  }

  Api api_;
  std::string parameters_;
  Handle booster_{nullptr, api_.free_booster};
  Handle row_config_{nullptr, api_.free_row_config};
  int features_ = 0;
  int classes_ = 0;
  Signature signature_;
};

}  // namespace

constexpr Adapter kLightGbmAdapter{"lightgbm", version_of,
                                   [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
                                     return std::make_unique<LightGbmModel>(request);
                                   }};

}  // namespace kilter
