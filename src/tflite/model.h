#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/quantization.h"
#include "kilter/value.h"

// A .tflite file's graph, read without a runtime. Every index in it has been checked.
namespace kilter::tflite {

struct TensorInfo {
  bool is_constant() const { return !data.empty(); }

  // A copy of its elements, unless it is not a constant, or is sparse or text.
  std::optional<Tensor> contents() const;

  std::string name;
  DType dtype = DType::kUndefined;  // stays so for resources and variants
  Shape shape;                      // as stored, with 1 for a dynamic dimension
  Dims dims;                        // with dynamic dimensions unknown
  std::optional<Quantization> quantization;
  std::string_view data;  // in the Model's pages
  bool is_sparse = false;
  bool is_variable = false;  // state that lasts from one call to the next
};

struct Operator {
  static constexpr int kAbsent = -1;

  std::string type;         // "CONV_2D", or a custom operator's own name
  std::vector<int> inputs;  // indices of the subgraph's tensors, or kAbsent
  std::vector<int> outputs;
  int axis = 0;  // of GATHER, as stored: it may be negative or out of range
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  std::vector<Operator> operators;  // in the order that they run
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct Binding {
  std::string name;  // never empty, and unlike that of the other inputs, or outputs
  int tensor = 0;
};

// One way to call the model: one of its signatures, or its first subgraph if it has none.
struct Entry {
  std::string key;  // empty for a model without signatures
  size_t subgraph = 0;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
};

struct Model {
  // The entry of that key. Without one, `serving_default` or else the first. Throws if there is none.
  size_t entry_index(std::string_view key = {}) const;
  const Entry& entry(std::string_view key = {}) const { return entries[entry_index(key)]; }

  const TensorInfo& tensor(const Entry& entry, const Binding& binding) const {
    return subgraphs[entry.subgraph].tensors[binding.tensor];
  }

  // Whether a call can change what the next one gives.
  bool has_state() const;

  uint32_t version = 0;
  std::string description;
  std::vector<Subgraph> subgraphs;  // at least one
  std::vector<Entry> entries;       // at least one
  std::shared_ptr<void> pages;
};

// By its content. Throws if it cannot be read.
bool is_tflite_file(const Path& path);

// Throws if the file is cut or damaged. The weights are not read.
Model read_model(const Path& path);

}  // namespace kilter::tflite
