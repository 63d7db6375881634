#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/text.h"
#include "tflite/model.h"
#include "tflite/operator_names.h"
#include "tflite/table.h"

namespace kilter::tflite {
namespace {

// The positions of fields in the format's tables.
namespace model_field {
constexpr int kVersion = 0, kOperatorCodes = 1, kSubgraphs = 2, kDescription = 3, kBuffers = 4,
              kSignatures = 7;
}
namespace code_field {
constexpr int kOldCode = 0, kCustomName = 1, kCode = 3;
}
namespace buffer_field {
constexpr int kData = 0, kOffset = 1, kSize = 2;
}
namespace subgraph_field {
constexpr int kTensors = 0, kInputs = 1, kOutputs = 2, kOperators = 3;
}
namespace tensor_field {
constexpr int kShape = 0, kType = 1, kBuffer = 2, kName = 3, kQuantization = 4, kIsVariable = 5,
              kSparsity = 6, kOpenShape = 7;
}
namespace quantization_field {
constexpr int kScales = 2, kZeroPoints = 3, kAxis = 6;
}
namespace operator_field {
constexpr int kCodeIndex = 0, kInputs = 1, kOutputs = 2, kOptionsType = 3, kOptions = 4;
}
namespace signature_field {
constexpr int kInputs = 0, kOutputs = 1, kKey = 2, kSubgraph = 4;
}
namespace binding_field {
constexpr int kName = 0, kTensor = 1;
}

constexpr uint8_t kGatherOptions = 23;
constexpr int kGatherAxis = 0;

// By the format's type code. Resources and variants have none.
constexpr std::array kTypes{DType::kFloat32,   DType::kFloat16,      DType::kInt32,     DType::kUint8,
                            DType::kInt64,     DType::kString,       DType::kBool,      DType::kInt16,
                            DType::kComplex64, DType::kInt8,         DType::kFloat64,   DType::kComplex128,
                            DType::kUint64,    DType::kUndefined,    DType::kUndefined, DType::kUint32,
                            DType::kUint16,    DType::kInt4,         DType::kBfloat16,  DType::kInt2,
                            DType::kUint4,     DType::kFloat8E4M3Fn, DType::kFloat8E5M2};

size_t checked(int64_t index, size_t count, std::string_view noun) {
  if (index < 0 || static_cast<size_t>(index) >= count) fail("it uses {} {}, but has {}", noun, index, count);
  return index;
}

// Converters leave ranges, and scales of 0, on tensors that are not quantised.
std::optional<Quantization> read_quantization(const Table& table, const TensorInfo& tensor) {
  Quantization found{table.numbers<float>(quantization_field::kScales),
                     table.numbers<int64_t>(quantization_field::kZeroPoints),
                     table.number<int32_t>(quantization_field::kAxis)};
  const bool all_zero = std::ranges::count(found.scales, 0.0F) == std::ssize(found.scales);
  if (all_zero || name_of(tensor.dtype).find("int") == std::string_view::npos) return std::nullopt;
  for (const float scale : found.scales) {
    if (!std::isfinite(scale) || scale < 0) fail("its scale is {}", scale);
  }
  if (found.zero_points.size() <= 1) {
    const int64_t shared = found.zero_points.empty() ? 0 : found.zero_points[0];
    found.zero_points.assign(found.scales.size(), shared);
  }
  if (found.zero_points.size() != found.scales.size()) {
    fail("it has {} and {}", count_of(std::ssize(found.scales), "scale"),
         count_of(std::ssize(found.zero_points), "zero point"));
  }
  for (const int64_t zero_point : found.zero_points) {
    if (!std::in_range<int32_t>(zero_point)) fail("its zero point is {}", zero_point);
  }
  // Old converters gave a bias the axis of its weights.
  if (!found.per_channel() || tensor.shape.size() == 1) found.axis = 0;
  if (found.per_channel() && (found.axis < 0 || found.axis >= std::ssize(tensor.shape) ||
                              tensor.shape[found.axis] != std::ssize(found.scales))) {
    fail("it has {} scales along axis {} of the shape {}", found.scales.size(), found.axis,
         to_string(tensor.shape));
  }
  return found;
}

// Makes up a name for one that has none, or shares it.
void name_apart(std::vector<Binding>& bindings, std::string_view role) {
  std::set<std::string> taken;
  for (size_t i = 0; i < bindings.size(); ++i) {
    std::string& name = bindings[i].name;
    if (name.empty()) name = fmt::format("{}_{}", role, i);
    while (!taken.insert(name).second) name += fmt::format("_{}", i);
  }
}

class Reader {
 public:
  explicit Reader(std::string_view file) : file_(file), buffer_(file) {}

  Model read() {
    const Table root(buffer_, buffer_.root());
    for (const Table& table : root.tables(model_field::kBuffers)) contents_.push_back(read_buffer(table));
    for (const Table& table : root.tables(model_field::kOperatorCodes)) types_.push_back(read_type(table));
    Model model{.version = root.number<uint32_t>(model_field::kVersion),
                .description = root.text(model_field::kDescription)};
    for (const Table& table : root.tables(model_field::kSubgraphs))
      model.subgraphs.push_back(read_subgraph(table));
    if (model.subgraphs.empty()) fail("it has no graph");
    for (const Table& table : root.tables(model_field::kSignatures))
      model.entries.push_back(read_signature(table, model));
    if (model.entries.empty()) {
      const Subgraph& graph = model.subgraphs[0];
      Entry& entry = model.entries.emplace_back();
      for (const int index : graph.inputs) entry.inputs.push_back(bind("", index, graph));
      for (const int index : graph.outputs) entry.outputs.push_back(bind("", index, graph));
    }
    for (Entry& entry : model.entries) {
      name_apart(entry.inputs, "input");
      name_apart(entry.outputs, "output");
    }
    return model;
  }

 private:
  // In a file of over 2 GB, the weights follow the FlatBuffer. An offset of 1 is a placeholder.
  std::string_view read_buffer(const Table& table) const {
    const auto offset = table.number<uint64_t>(buffer_field::kOffset);
    if (offset <= 1) return table.bytes(buffer_field::kData);
    const auto size = table.number<uint64_t>(buffer_field::kSize);
    Buffer::require(offset <= file_.size() && size <= file_.size() - offset);
    return file_.substr(offset, size);
  }

  // Old files have only the one-byte code, and new ones saturate it.
  static std::string read_type(const Table& table) {
    const std::string name = builtin_name(
        std::max<int>(table.number<int8_t>(code_field::kOldCode), table.number<int32_t>(code_field::kCode)));
    return name == "CUSTOM" && table.has(code_field::kCustomName) ? table.text(code_field::kCustomName)
                                                                  : name;
  }

  void read_tensor(const Table& table, TensorInfo& tensor) const {
    const auto type = table.number<uint8_t>(tensor_field::kType);
    if (type < kTypes.size()) tensor.dtype = kTypes[type];
    for (const int32_t size : table.numbers<int32_t>(tensor_field::kShape)) {
      tensor.shape.push_back(size < 0 ? 1 : size);
      tensor.dims.push_back(size < 0 ? Dim() : Dim(size));
    }
    element_count(tensor.shape);  // throws if it is absurd
    const auto open = table.numbers<int32_t>(tensor_field::kOpenShape);
    for (size_t axis = 0; open.size() == tensor.dims.size() && axis < open.size(); ++axis) {
      if (open[axis] < 0) tensor.dims[axis] = Dim();
    }
    tensor.is_sparse = table.has(tensor_field::kSparsity);
    tensor.is_variable = table.number<uint8_t>(tensor_field::kIsVariable) != 0;
    if (const auto index = table.number<uint32_t>(tensor_field::kBuffer); index != 0) {
      tensor.data = contents_[checked(index, contents_.size(), "buffer")];
    }
    const bool is_dense =
        !tensor.is_sparse && tensor.dtype != DType::kUndefined && tensor.dtype != DType::kString;
    if (tensor.is_constant() && is_dense && tensor.data.size() < byte_count(tensor.dtype, tensor.shape)) {
      fail("it is {}{}, but has only {}", name_of(tensor.dtype), to_string(tensor.shape),
           count_of(std::ssize(tensor.data), "byte"));
    }
    if (const auto scales = table.table(tensor_field::kQuantization))
      tensor.quantization = read_quantization(*scales, tensor);
  }

  static std::vector<int> read_indices(const Table& table, int field, const Subgraph& graph,
                                       bool may_be_absent) {
    std::vector<int> indices = table.numbers<int32_t>(field);
    for (const int index : indices) {
      if (!may_be_absent || index != Operator::kAbsent) checked(index, graph.tensors.size(), "tensor");
    }
    return indices;
  }

  Operator read_operator(const Table& table, const Subgraph& graph) {
    Operator found{
        types_[checked(table.number<uint32_t>(operator_field::kCodeIndex), types_.size(), "operator code")],
        read_indices(table, operator_field::kInputs, graph, true),
        read_indices(table, operator_field::kOutputs, graph, true)};
    buffer_.spend(found.type.size());
    if (table.number<uint8_t>(operator_field::kOptionsType) == kGatherOptions) {
      if (const auto options = table.table(operator_field::kOptions))
        found.axis = options->number<int32_t>(kGatherAxis);
    }
    return found;
  }

  Subgraph read_subgraph(const Table& table) {
    Subgraph graph;
    for (const Table& stored : table.tables(subgraph_field::kTensors)) {
      TensorInfo& tensor = graph.tensors.emplace_back(TensorInfo{.name = stored.text(tensor_field::kName)});
      with_context([&] { return "the tensor " + quote(tensor.name); }, [&] { read_tensor(stored, tensor); });
    }
    for (const Table& stored : table.tables(subgraph_field::kOperators))
      graph.operators.push_back(read_operator(stored, graph));
    graph.inputs = read_indices(table, subgraph_field::kInputs, graph, false);
    graph.outputs = read_indices(table, subgraph_field::kOutputs, graph, false);
    return graph;
  }

  // Whoever lists the ports will copy what their tensors hold.
  Binding bind(const std::string& name, int64_t index, const Subgraph& graph) {
    const TensorInfo& tensor = graph.tensors[checked(index, graph.tensors.size(), "tensor")];
    buffer_.spend(tensor.name.size() + tensor.dims.size() +
                  (tensor.quantization ? tensor.quantization->scales.size() : 0));
    return {name.empty() ? tensor.name : name, static_cast<int>(index)};
  }

  Entry read_signature(const Table& table, const Model& model) {
    Entry entry{table.text(signature_field::kKey), checked(table.number<uint32_t>(signature_field::kSubgraph),
                                                           model.subgraphs.size(), "subgraph")};
    const auto read_bindings = [&](int field, std::vector<Binding>& bindings) {
      for (const Table& stored : table.tables(field)) {
        bindings.push_back(bind(stored.text(binding_field::kName),
                                stored.number<uint32_t>(binding_field::kTensor),
                                model.subgraphs[entry.subgraph]));
      }
    };
    read_bindings(signature_field::kInputs, entry.inputs);
    read_bindings(signature_field::kOutputs, entry.outputs);
    return entry;
  }

  std::string_view file_;
  Buffer buffer_;
  std::vector<std::string_view> contents_;  // by buffer
  std::vector<std::string> types_;          // by operator code
};

}  // namespace

bool is_tflite_file(const Path& path) { return InputFile(path).read(4, 4) == "TFL3"; }

Model read_model(const Path& path) {
  const InputFile file(path);
  if (is_lfs_pointer(file.read(0, 64)))
    fail("this is a Git LFS pointer, not the model; fetch it with `git lfs pull`");
  if (!is_tflite_file(path)) fail("this is not a .tflite model: it lacks the mark 'TFL3'");
  const std::shared_ptr<void> pages = file.map();
  Model model =
      with_context([] { return "this .tflite file is cut short or damaged"; },
                   [&] { return Reader({static_cast<const char*>(pages.get()), file.size()}).read(); });
  model.pages = pages;
  return model;
}

}  // namespace kilter::tflite
