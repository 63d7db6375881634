#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/encoding.h"
#include "base/floats.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "runtimes/worker/adapter.h"

namespace kilter {
namespace {

constexpr int kPrediction = 0;
constexpr int kMargin = 1;
constexpr size_t kNone = std::string::npos;

// The parts of XGBoost's c_api.h that are used. They are the same from 1.4 on.
struct Api {
  explicit Api(const Path& path) : library(path, "XGBoost") {}

  // A message starts with the time and a place in the source, and ends with a stack trace.
  void check(int status) const {
    if (status == 0) return;
    std::string_view message = last_error();
    if (message.starts_with('[') && message.find(": ") != kNone)
      message.remove_prefix(message.find(": ") + 2);
    fail("XGBoost says: {}", printable(trim(message.substr(0, message.find("Stack trace")))));
  }

  SharedLibrary library;
  const char* (*last_error)() = library.symbol("XGBGetLastError");
  void (*version)(int* major, int* minor, int* patch) = library.symbol("XGBoostVersion");
  int (*set_log)(void (*)(const char*)) = library.symbol("XGBRegisterLogCallback");
  int (*create)(const void* matrices, uint64_t count, void** booster) = library.symbol("XGBoosterCreate");
  int (*free_booster)(void*) = library.symbol("XGBoosterFree");
  int (*load)(void* booster, const void* bytes,
              uint64_t size) = library.symbol("XGBoosterLoadModelFromBuffer");
  int (*set)(void* booster, const char* name, const char* value) = library.symbol("XGBoosterSetParam");
  int (*settings)(void* booster, uint64_t* size,
                  const char** json) = library.symbol("XGBoosterSaveJsonConfig");
  int (*attribute)(void* booster, const char* name, const char** value,
                   int* found) = library.symbol("XGBoosterGetAttr");
  int (*count_features)(void*, uint64_t*) = library.symbol("XGBoosterGetNumFeature");
  int (*count_rounds)(void*, int*) = library.symbol("XGBoosterBoostedRounds");
  int (*create_proxy)(void**) = library.symbol("XGProxyDMatrixCreate");
  int (*free_matrix)(void*) = library.symbol("XGDMatrixFree");
  int (*predict)(void* booster, const char* array, const char* request, void* proxy, const uint64_t** shape,
                 uint64_t* rank, const float** scores) = library.symbol("XGBoosterPredictFromDense");
};

std::string version_of(const Path& library) {
  int major = 0;
  int minor = 0;
  int patch = 0;
  Api(library).version(&major, &minor, &patch);
  return fmt::format("{}.{}.{}", major, minor, patch);
}

// The text of the first member of that name, in JSON as XGBoost writes it.
std::string_view setting(std::string_view json, std::string_view key) {
  const std::string start = fmt::format(R"("{}":")", key);
  const size_t at = json.find(start);
  if (at == kNone) return {};
  json.remove_prefix(at + start.size());
  return json.substr(0, json.find('"'));
}

// NumPy's array interface.
std::string describe(const Tensor& rows) {
  return fmt::format(R"({{"data":[{},true],"shape":[{},{}],"typestr":"<f4","version":3}})",
                     reinterpret_cast<uintptr_t>(rows.data()), rows.shape()[0], rows.shape()[1]);
}

void softmax(std::span<float> scores) {
  const float largest = std::ranges::max(scores);
  for (float& score : scores) score = std::exp(score - largest);
  const auto sum = static_cast<float>(std::accumulate(scores.begin(), scores.end(), 0.0));
  for (float& score : scores) score /= sum;
}

class XgboostModel final : public LoadedModel {
 public:
  explicit XgboostModel(const LoadRequest& request)
      : api_(request.library), missing_(request.missing.value_or(kNan)) {
    api_.check(api_.set_log([](const char* /*line*/) {}));
    load(request);
    void* proxy = nullptr;
    api_.check(api_.create_proxy(&proxy));
    proxy_.reset(proxy);

    uint64_t features = 0;
    api_.check(api_.count_features(booster_.get(), &features));
    uint64_t size = 0;
    const char* json = nullptr;
    api_.check(api_.settings(booster_.get(), &size, &json));
    const std::string_view objective = setting(json, "objective");
    outputs_ = std::max(parse_integer(setting(json, "num_class")).value_or(1),
                        parse_integer(setting(json, "num_target")).value_or(1));
    gives_label_only_ = objective == "multi:softmax";
    const bool classifies =
        objective.starts_with("multi:") || (objective == "binary:logistic" && outputs_ == 1);

    const auto matrix = [](const char* name, int64_t columns) {
      return Port{name, ValueKind::kTensor, DType::kFloat32, Dims{Dim("N"), columns}};
    };
    signature_.inputs = {matrix("input", static_cast<int64_t>(features))};
    signature_.outputs = {matrix(classifies ? "probabilities" : "variable", outputs_)};
  }

  const Signature& signature() const override { return signature_; }
  std::string description() const override { return "CPU, C API"; }

  std::vector<Value> run(const Feed& feed) override {
    Tensor scores(DType::kFloat32, {feed[0].tensor.shape()[0], outputs_});
    if (scores.size() == 0) return {Value{.tensor = std::move(scores)}};
    const std::span<const float> found =
        predict(describe(feed[0].tensor), request_for(gives_label_only_ ? kMargin : kPrediction));
    if (std::ssize(found) != scores.size())
      fail("XGBoost gave {} scores, where {} should be", found.size(), scores.size());
    std::ranges::copy(found, scores.data<float>());
    for (int64_t at = 0; gives_label_only_ && at < scores.size(); at += outputs_) {
      softmax({scores.data<float>() + at, static_cast<size_t>(outputs_)});
    }
    return {Value{.tensor = std::move(scores)}};
  }

  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    std::vector<std::string> arrays;
    arrays.reserve(feeds.size());
    for (const Feed& feed : feeds) arrays.push_back(describe(feed[0].tensor));
    return {{"XGBoosterPredictFromDense", [this, arrays, request = request_for(kPrediction)](size_t feed) {
               predict(arrays[feed], request);
             }}};
  }

 private:
  using Handle = std::unique_ptr<void, int (*)(void*)>;

  void load(const LoadRequest& request) {
    std::string bytes = read_file(request.model);
    const bool is_ubjson =
        bytes.size() > 1 && bytes[0] == '{' && std::isalpha(static_cast<unsigned char>(bytes[1])) != 0;
    if (!is_ubjson) bytes = trim(decode_text(bytes));
    // Before 3.1, the library tells JSON by a quote straight after the brace.
    if (!is_ubjson && bytes.starts_with('{')) bytes.erase(1, bytes.find('"') - 1);
    void* booster = nullptr;
    api_.check(api_.create(nullptr, 0, &booster));
    booster_.reset(booster);
    api_.check(api_.load(booster, bytes.data(), bytes.size()));
    api_.check(api_.set(booster, "nthread", std::to_string(request.threads).c_str()));

    // A file from before 1.6 hides its parallel trees, so the library counts each as a round.
    std::optional<int64_t> best = attribute("best_iteration");
    if (best) ++*best;
    if (best && bytes.find("num_parallel_tree") == kNone)
      best = attribute("best_ntree_limit").value_or(*best);
    int rounds = 0;
    api_.check(api_.count_rounds(booster, &rounds));
    rounds_ = best && *best < rounds ? *best : 0;
  }

  std::optional<int64_t> attribute(const char* name) const {
    const char* value = nullptr;
    int found = 0;
    api_.check(api_.attribute(booster_.get(), name, &value, &found));
    return found == 0 ? std::nullopt : parse_integer(value);
  }

  std::string request_for(int type) const {
    const auto missing = static_cast<float>(missing_);
    const std::string number = std::isnan(missing)   ? "NaN"
                               : std::isinf(missing) ? (missing < 0 ? "-Infinity" : "Infinity")
                                                     : fmt::format("{:.8e}", missing);
    return fmt::format(
        R"({{"type":{},"training":false,"iteration_begin":0,"iteration_end":{},"strict_shape":true,"missing":{},"cache_id":0}})",
        type, rounds_, number);
  }

  // The library keeps the scores until its next call.
  std::span<const float> predict(const std::string& array, const std::string& request) const {
    const uint64_t* shape = nullptr;
    uint64_t rank = 0;
    const float* scores = nullptr;
    api_.check(
        api_.predict(booster_.get(), array.c_str(), request.c_str(), proxy_.get(), &shape, &rank, &scores));
    return {scores, std::accumulate(shape, shape + rank, size_t{1}, std::multiplies{})};
  }

  Api api_;
  double missing_;
  Handle booster_{nullptr, api_.free_booster};
  Handle proxy_{nullptr, api_.free_matrix};
  int64_t rounds_ = 0;  // 0 for all
  int64_t outputs_ = 1;
  bool gives_label_only_ = false;
  Signature signature_;
};

}  // namespace

constexpr Adapter kXgboostAdapter{"xgboost", version_of,
                                  [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
                                    return std::make_unique<XgboostModel>(request);
                                  }};

}  // namespace kilter
