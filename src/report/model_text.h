#pragma once

#include <string>

#include "result/result.h"

// The parts of the terminal report that describe one model.
namespace kilter {

std::string run_text(const Result& result, const RunRecord& run, size_t width);
std::string inspection_text(const InspectionRecord& inspection, size_t width);
std::string forest_text(const ForestRecord& forest, size_t width);
std::string tflite_text(const TfliteRecord& model, size_t width);

// Which of the target's nodes ran on ONNX Runtime. Empty if none did.
std::string fallback_text(const TargetRecord& target, size_t width);

}  // namespace kilter
