#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "kilter/tensor.h"

namespace onnx {
class ModelProto;
}

namespace kilter::explain {

using Names = std::vector<std::string>;
using Tensors = std::map<std::string, Tensor>;

struct Attribute {
  std::string text;   // empty for a graph or a large tensor
  std::string bytes;  // equal for equal values
};

struct Node {
  // "node 'conv1' (Conv)"
  std::string title() const;

  std::string name;  // its first output if it has none
  std::string op;    // with its domain in front, unless that is the default one
  int version = 0;   // the opset that last changed the operator; 0 if ONNX does not define it
  Names inputs;      // an absent one is empty
  Names outputs;
  Names reads;                                  // its inputs, and the names that its graphs capture
  std::map<std::string, Attribute> attributes;  // with defaults filled in
  int position = 0;                             // in the file
};

// An ONNX file as it is written, with no operator expanded or folded. Bodies stay inside their nodes.
struct Graph {
  // Null for an input or a stored tensor.
  const Node* producer(const std::string& tensor) const;

  std::vector<Node> nodes;  // each after those that it reads; Constant nodes are in `stored`
  Tensors stored;
  std::map<std::string, size_t> producers;
  std::set<std::string> constants;   // stored, or computed from stored tensors alone
  std::set<std::string> containers;  // those that may be sequences, maps or optionals
  std::map<std::string, DType> input_types;
  int64_t fixed_batch = 0;                        // the first dimension of every input, if they fix one
  std::shared_ptr<const onnx::ModelProto> proto;  // without the elements of `stored`
};

// `fed` are the inputs that get a value, even if they have a stored one.
Graph read_graph(const Path& file, const Names& fed);

// The part of a graph that computes `outputs` from `given`. A tensor that is in both is computed, but
// the nodes that read it get the given value.
struct Piece {
  Names outputs;
  Tensors given;
};

// What a piece needs of its graph.
struct Cut {
  std::vector<size_t> nodes;  // in order
  Names inputs;               // of those given
  Names stored;
};

Cut cut_of(const Graph& graph, const Piece& piece);

// The nodes of a cut that depend on the inputs.
std::vector<const Node*> working_nodes(const Graph& graph, const Cut& cut);

// The tensors that those nodes give, and that a model can have as outputs.
Names inner_tensors(const Graph& graph, const Cut& cut);

// float32, and the 16-bit formats.
bool is_widened(DType dtype);

bool quantises(const Node& node);

}  // namespace kilter::explain
