#pragma once

#include <optional>
#include <string_view>

#include "base/file.h"
#include "engine/ir/fallback.h"
#include "engine/ir/graph.h"
#include "kilter/program.h"

namespace kilter::engine {

struct ImportOptions {
  std::optional<Path> data_folder;  // for external data
  Path file;                        // that the bytes are from, if any
  std::vector<std::string> fed_initializers;
  const Fallback* fallback = nullptr;
};

struct Model {
  Graph graph;
  Signature signature;
  ModelInfo info;
  std::map<std::string, Dims> item_dims;  // by input, where a sequence declares them. No run is held to them
  std::map<std::string, size_t> operator_counts;  // by Node::type, as the file has them, bodies included
  int64_t parameter_count = 0;                    // the elements of initializers and Constant nodes
  size_t parameter_bytes = 0;
  std::vector<FallbackRegion> regions;
  // With no fallback, these nodes have no Op, and what follows from them has no type.
  std::vector<LackingNode> lacking;
};

// Reads an ONNX file's bytes into a sorted graph with inferred types, with functions inlined. An
// operator that the engine lacks is no error here.
Model import_model(std::string_view bytes, const ImportOptions& options = {});

// As above, with external data in the file's folder. Errors do not name the file.
Model import_file(const InputFile& file, ImportOptions options = {});

// "the native engine lacks A (opset 3), B (opset 3: why)", with each named once.
std::string describe_lacking(const std::vector<LackingNode>& nodes);

// Reads a TensorProto, SequenceProto, MapProto or OptionalProto, as `port` says.
Value import_value(std::string_view bytes, const Port& port);

}  // namespace kilter::engine
