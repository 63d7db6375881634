#include <typeinfo>

#include "base/block_map.h"
#include "engine/passes/passes.h"
#include "engine/passes/purity.h"
#include "engine/passes/rewriter.h"

namespace kilter::engine {
namespace {

// Larger things, such as weights and forests, are seldom repeated and slow to compare.
constexpr size_t kMaxComparedBytes = 1024;

// Bytes that are equal only for equal things. Floats count by their bits. Each add() tells whether it could.
class Key {
 public:
  template <class T>
    requires std::is_scalar_v<T>
  bool add(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return true;
  }

  bool add(const std::string& text) { return add_bytes(text.data(), text.size()); }

  template <class T>
  bool add(const std::vector<T>& items) {
    return items.size() <= kMaxComparedBytes && add(items.size()) &&
           std::ranges::all_of(items, [&](const T& item) { return add(item); });
  }

  bool add(const Tensor& tensor) {
    return tensor.dtype() != DType::kString && add(tensor.dtype()) && add(tensor.shape()) &&
           add_bytes(tensor.data<char>(), tensor.byte_size());
  }

  bool add(const Node& node) {
    // An expansion may give a standard name to an Op of its own.
    const Op& op = *node.op;
    bool whole = add(typeid(op).hash_code()) && add(node.type) && add(node.opset) && add(node.inputs) &&
                 add(node.outputs.size());
    for (const ValueId id : node.outputs) add(id == kNoValue);
    for (const auto& [name, item] : node.attributes.items()) {
      whole = whole && add(name) && add(item.index()) &&
              std::visit([&](const auto& held) { return add(held); }, item);
    }
    return whole;
  }

  static bool add(std::monostate /*unread*/) { return false; }
  static bool add(const Port& /*type*/) { return false; }

  void clear() { bytes_.clear(); }
  std::string_view bytes() const { return bytes_; }

 private:
  bool add_bytes(const char* data, size_t count) {
    if (count > kMaxComparedBytes) return false;
    add(count);
    bytes_.append(std::string_view(data, count));
    return true;
  }

  std::string bytes_;
};

// The first of each set of equal things.
template <class Name>
class Firsts {
 public:
  explicit Firsts(size_t expected) { names_.reserve(expected); }

  // The name that a thing equal to this one came with; `name` if none did, or if it cannot be compared.
  template <class Thing>
  Name find(const Thing& thing, Name name) {
    key_.clear();
    if (!key_.add(thing)) return name;
    return names_.emplace(key_.bytes(), name).first->second;
  }

 private:
  Key key_;
  BlockMap<std::pmr::string, Name> names_;
};

void merge_constants(Graph& graph) {
  Firsts<ValueId> firsts(graph.nodes.size());
  std::vector<ValueId> merged(graph.types.size(), kNoValue);
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) {
      if (id == kNoValue || !graph.types[id].contents) continue;
      if (merged[id] == kNoValue) merged[id] = firsts.find(*graph.types[id].contents, id);
      id = merged[id];
    }
  }
}

}  // namespace

void merge_duplicates(Graph& graph) {
  merge_constants(graph);
  Firsts<const Node*> firsts(graph.nodes.size());
  Rewriter::walk(graph, [&](Rewriter& rewriter, const Node& node) {
    const Node* first = is_pure(node) ? firsts.find(node, &node) : &node;
    if (first == &node) return;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue) rewriter.replace(node.outputs[i], first->outputs[i]);
    }
  });
}

}  // namespace kilter::engine
