#include "jobs/describe_tflite.h"

#include <set>

#include "base/fail.h"
#include "runtimes/tflite_ports.h"

namespace kilter {
namespace {

// Tensors may share a buffer, and it then counts once.
void count_contents(const tflite::Model& model, TfliteRecord& record) {
  std::set<const char*> counted;
  for (const tflite::Subgraph& graph : model.subgraphs) {
    for (const tflite::Operator& node : graph.operators) ++record.operator_counts[node.type];
    for (const tflite::TensorInfo& tensor : graph.tensors) {
      if (!tensor.is_constant() || tensor.dtype == DType::kUndefined || tensor.dtype == DType::kString ||
          !counted.insert(tensor.data.data()).second)
        continue;
      const int64_t stored = std::ssize(tensor.data) * 8 / bits_of(tensor.dtype);
      record.parameter_counts[std::string(name_of(tensor.dtype))] +=
          std::min(element_count(tensor.shape), stored);
      record.parameter_bytes += tensor.data.size();
    }
  }
}

}  // namespace

bool is_meant_as_tflite(const Path& file) {
  return tflite::is_tflite_file(file) ||
         (extension_of(file) == ".tflite" && InputFile(file).read(0, 1) != "\x08");
}

TfliteRecord describe_tflite(const Path& file) {
  const tflite::Model model =
      with_context([&] { return file.string(); }, [&] { return tflite::read_model(file); });
  TfliteRecord record{.file = file.string(),
                      .version = model.version,
                      .description = model.description,
                      .has_state = model.has_state(),
                      .default_signature = model.entry_index()};
  count_contents(model, record);
  for (const tflite::Entry& entry : model.entries) {
    const auto [signature, details] = ports_of(model, entry);
    record.signatures.push_back({entry.key, records_of(signature.inputs, details.inputs),
                                 records_of(signature.outputs, details.outputs)});
  }
  return record;
}

std::vector<PortRecord> records_of(const std::vector<Port>& ports, const std::vector<PortDetail>& details) {
  std::vector<PortRecord> records = records_of(ports);
  for (size_t i = 0; i < records.size(); ++i) {
    records[i].other_name = details.at(i).other_name;
    records[i].quantization = details.at(i).quantization;
  }
  return records;
}

}  // namespace kilter
