// Gives a forest that lleaves or TL2cgen compiled the part of LightGBM's C API that Kilter calls.
// `model.txt@lightgbm,lib=PEER.so` then checks and times it as it does every other target.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

// One feature, as TL2cgen's code takes it.
union Entry {
  int missing;
  double value;
};

// Exactly one of these is linked in.
extern "C" __attribute__((weak)) void forest_root(const double* rows, double* scores, int32_t begin,
                                                  int32_t end);
extern "C" __attribute__((weak)) void predict(Entry* row, int raw, double* scores);

namespace {

int features = 0;
int classes = 0;
std::vector<Entry> entries;

int header_number(const char* text, const char* key) {
  return static_cast<int>(std::strtol(std::strstr(text, key) + std::strlen(key), nullptr, 10));
}

int score(const void* data, int32_t rows, int64_t* count, double* scores) {
  const auto* values = static_cast<const double*>(data);
  *count = int64_t{rows} * classes;
  std::fill_n(scores, *count, 0);
  if (forest_root != nullptr) {
    forest_root(values, scores, 0, rows);
    return 0;
  }
  for (int32_t row = 0; row < rows; ++row, scores += classes) {
    for (Entry& entry : entries) {
      entry.value = *values++;
      if (std::isnan(entry.value)) entry.missing = -1;
    }
    predict(entries.data(), 0, scores);
  }
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* LGBM_GetLastError() { return ""; }
int LGBM_RegisterLogCallback(void (*)(const char*)) { return 0; }
int LGBM_BoosterFree(void*) { return 0; }
int LGBM_FastConfigFree(void*) { return 0; }

int LGBM_BoosterLoadModelFromString(const char* text, int*, void** booster) {
  features = header_number(text, "\nmax_feature_idx=") + 1;
  classes = header_number(text, "\nnum_class=");
  entries.resize(features);
  *booster = &entries;
  return 0;
}

int LGBM_BoosterGetNumFeature(void*, int* count) {
  *count = features;
  return 0;
}

int LGBM_BoosterGetNumClasses(void*, int* count) {
  *count = classes;
  return 0;
}

int LGBM_BoosterPredictForMatSingleRowFastInit(void* booster, int, int, int, int, int32_t, const char*,
                                               void** config) {
  *config = booster;
  return 0;
}

int LGBM_BoosterPredictForMatSingleRowFast(void*, const void* data, int64_t* count, double* scores) {
  return score(data, 1, count, scores);
}

int LGBM_BoosterPredictForMat(void*, const void* data, int, int32_t rows, int32_t, int, int, int, int,
                              const char*, int64_t* count, double* scores) {
  return score(data, rows, count, scores);
}
}
#pragma GCC visibility pop
