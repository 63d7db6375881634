#pragma once

#include <map>
#include <set>
#include <string>

#include "explain/graph.h"
#include "explain/scratch.h"

namespace kilter::explain {

using Types = std::map<std::string, DType>;

struct WriteOptions {
  WeightFile* weights = nullptr;   // without it, the model holds its weights itself
  bool shapes_only = false;        // give the shape of each output in its place
  bool free_dims = false;          // take inputs of any size
  const Types* float64 = nullptr;  // compute in float64; the types of tensors, as far as they are known

  // For a model that people will read.
  std::map<std::string, std::string> renamed;
  Tensors all_inputs;    // by their new names; they are declared in this order, read or not
  Tensors seen_outputs;  // by their old names, for their types
};

struct WrittenPiece {
  std::string bytes;
  std::map<std::string, std::string> output_names;  // from the model's to the piece's
  std::set<std::string> narrow_operators;           // those that could not be made float64
};

// An ONNX model of the piece. Its inputs have the names that they were given under.
WrittenPiece write_piece(const Graph& graph, const Piece& piece, const WriteOptions& options);

// A file of a test_data_set folder.
std::string write_tensor(const std::string& name, const Tensor& tensor);

}  // namespace kilter::explain
