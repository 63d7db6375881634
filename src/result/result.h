#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/quantization.h"
#include "kilter/inspect.h"

namespace kilter {

// In rising rank: across several targets, the highest wins.
enum class Verdict : uint8_t { kPass, kInconclusive, kFail, kError };

std::string_view name_of(Verdict verdict);
int exit_code(Verdict verdict);

// A value agrees when |candidate - reference| <= atol + rtol * |reference|.
struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-5;
};

// One model on one runtime.
struct TargetRecord {
  std::string id;  // "model.onnx@native"
  std::string runtime;
  std::string version;
  std::string provider;      // "CPUExecutionProvider, all optimisations"
  std::optional<int> level;  // absent for a runtime without levels
  std::string sha256;
  std::string error;                     // empty unless it was missing, crashed or hung
  std::vector<FallbackRegion> fallback;  // the nodes that the native engine left to ONNX Runtime
};

// How far one output, or several together, is from the reference's over some rows.
struct Difference {
  std::string name;
  bool is_label = false;
  int64_t rows = 0;
  int64_t values = 0;
  double max_abs = 0;  // infinite if only one side was NaN
  double sum_abs = 0;
  int64_t rows_above_tolerance = 0;
  int64_t rows_above_1e5 = 0;  // above 1e-5, whatever the tolerance

  double mean_abs() const { return values == 0 ? 0 : sum_abs / static_cast<double>(values); }
  void add(const Difference& other);
};

enum class RowOrigin : uint8_t { kUser, kBuilt, kRandom };

// What one source of rows showed of one pair of targets.
struct Evidence {
  RowOrigin source = RowOrigin::kUser;
  std::vector<Difference> outputs;
  Difference scores;  // every output but the labels
  std::optional<int64_t> label_flips;
  std::optional<int64_t> cutoff_flips;
  std::optional<double> branches_reached;  // a share, from 0 to 1
};

struct Comparison {
  std::string reference;  // target ids
  std::string candidate;
  Verdict verdict = Verdict::kPass;
  std::string explanation;  // why the verdict is not a pass
  std::string advice;       // what to do about it
  std::vector<Evidence> evidence;

  // The user's rows if there were any, else generated ones; null if nothing was compared.
  const Evidence* main_evidence() const;
};

// Times are per call, whatever the batch.
struct Latency {
  std::string backend;  // a target id
  std::string call;     // the library function that was timed
  int64_t batch = 1;
  int threads = 1;
  int64_t n = 0;                 // samples
  int64_t calls_per_sample = 1;  // above 1 when a call is too short for the clock
  double p50_ms = 0;
  double p95_ms = 0;
  double p99_ms = 0;
  double mean_ms = 0;
  double std_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  double total_s = 0;
};

// The reference's p50 over this backend's, with a 95% interval.
struct Speedup {
  std::string backend;
  int64_t batch = 1;
  int threads = 1;
  double ratio = 0;
  double low = 0;
  double high = 0;
};

// An input or output as a model declares it.
struct PortRecord {
  std::string name;
  std::string type;  // "float32[N, 3]"
  std::string other_name;
  std::optional<Quantization> quantization;
};

std::vector<PortRecord> records_of(const std::vector<Port>& ports);

// What `run` saw of one input or output, over all rows.
struct ValueRecord {
  std::string name;
  ValueKind kind = ValueKind::kTensor;
  DType dtype = DType::kUndefined;
  Shape shape;               // a sequence's or a map's is its length
  std::vector<Shape> items;  // of a sequence
  // Of outputs only. Both are absent if there are no values but NaN.
  std::optional<std::pair<double, double>> range;
  std::optional<std::pair<std::string, std::string>> text_range;
  int64_t nan_count = 0;

  // Without the shape: "float32", "sequence of int64".
  std::string type() const;
};

struct RunRecord {
  std::vector<PortRecord> inputs;
  std::vector<PortRecord> declared_outputs;
  std::vector<PortRecord> initializers;  // inputs that have a stored value
  std::vector<ValueRecord> fed;
  std::vector<ValueRecord> outputs;
  int64_t rows = 0;
  bool by_rows = false;  // whether it scored a table, as opposed to making one call
  int64_t warmup = 0;
  double load_s = 0;
};

struct InspectionRecord {
  std::string file;
  int level = 3;
  Inspection model;
};

struct SignatureRecord {
  std::string key;  // empty for a model that has none
  std::vector<PortRecord> inputs;
  std::vector<PortRecord> outputs;
};

// What `inspect` finds in a .tflite file.
struct TfliteRecord {
  std::string file;
  int64_t version = 0;
  std::string description;
  bool has_state = false;
  std::map<std::string, size_t> operator_counts;
  std::map<std::string, int64_t> parameter_counts;  // by type
  size_t parameter_bytes = 0;
  std::vector<SignatureRecord> signatures;
  size_t default_signature = 0;

  int64_t parameter_count() const;
};

// What `inspect` finds in a LightGBM file.
struct ForestRecord {
  std::string file;
  std::string description;  // "LightGBM binary"
  int64_t trees = 0;
  int64_t splits = 0;
  int64_t leaves = 0;
  std::vector<std::string> features;
  std::vector<std::string> categorical;
};

struct ConversionRecord {
  std::string source;
  std::string description;  // "binary, 100 trees, 30 features"
  std::string input_type;
  bool verified = false;
};

struct RuntimeRecord {
  std::string name;
  bool found = false;
  std::string version;
  std::string path;
  std::string remedy;  // if not found: why, and how to install it
};

using Setting =
    std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, std::vector<std::string>>;
using Settings = std::vector<std::pair<std::string, Setting>>;

// All that a command found. Reports are made from this alone.
struct Result {
  std::string command;
  Verdict verdict = Verdict::kPass;
  std::string error;  // what stopped the whole command
  Settings config;
  Settings environment;
  Tolerance tolerance;
  std::optional<double> cutoff;
  std::vector<TargetRecord> targets;  // the reference first
  std::vector<Comparison> comparisons;
  std::vector<Latency> latency;
  std::vector<Speedup> speedups;
  std::optional<RunRecord> run;
  std::optional<InspectionRecord> inspection;
  std::optional<ForestRecord> forest;
  std::optional<TfliteRecord> tflite;
  std::optional<ConversionRecord> conversion;
  std::vector<RuntimeRecord> runtimes;
  std::vector<std::string> written;  // the files that the command made
  std::vector<std::string> notes;    // choices made for the user, as sentences

  // Adds a note unless it is already there.
  void note(std::string text);

  // Raises `verdict` to the highest of the error, the targets and the comparisons.
  void settle_verdict();
};

}  // namespace kilter
