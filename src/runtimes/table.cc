#include "runtimes/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

constexpr std::array kRuntimes{
    Runtime{"native", "Kilter's engine", "kilter-native", true},
    Runtime{"ort", "ONNX Runtime", "kilter-runtime", true, "onnxruntime/capi", "libonnxruntime.so*",
            "pip install onnxruntime"},
    Runtime{"litert", "LiteRT", "kilter-runtime", true, "ai_edge_litert", "libLiteRt.so*",
            "pip install ai-edge-litert", true},
    Runtime{"tract", "tract", "kilter-runtime", false, "tract", "tract.*so", "pip install tract"},
    Runtime{"openvino", "OpenVINO", "kilter-runtime", false, "openvino/libs", "libopenvino_c.so*",
            "pip install openvino", true},
    Runtime{"lightgbm", "LightGBM", "kilter-runtime", false, "lightgbm/lib", "lib_lightgbm.so*",
            "pip install lightgbm"},
    Runtime{"xgboost", "XGBoost", "kilter-runtime", false, "xgboost/lib", "libxgboost.so*",
            "pip install xgboost-cpu"},
    Runtime{"python", "Python", "kilter-runtime", false, "", "python3", "pip install numpy joblib"},
};

}  // namespace

std::span<const Runtime> all_runtimes() { return kRuntimes; }

const Runtime& runtime_named(std::string_view name) {
  const auto found = std::ranges::find(kRuntimes, name == "tflite" ? "litert" : name, &Runtime::name);
  if (found != kRuntimes.end()) return *found;
  const std::string names = fmt::to_string(fmt::join(std::views::transform(kRuntimes, &Runtime::name), ", "));
  fail("there is no runtime {}; use one of {}", quote(name), names);
}

}  // namespace kilter
