#include "engine/ir/printer.h"

#include <fmt/ranges.h>

#include <unordered_map>

#include "base/elements.h"
#include "base/text.h"

namespace kilter::engine {
namespace {

constexpr size_t kMaxShownElements = 8;

std::string text_of(const std::string& text) { return quote(text); }
std::string text_of(int64_t number) { return std::to_string(number); }
std::string text_of(float number) { return fmt::format("{}", number); }
std::string text_of(std::monostate /*unread*/) { return "?"; }
std::string text_of(const Port& port) {
  std::string text = printable(type_of(port));
  std::ranges::replace(text, '\n', ' ');  // a dimension's name comes from the file
  return text;
}

// In quotes, unless it is one plain word.
std::string word(const std::string& name) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("_./:-").find(c) != std::string_view::npos;
  };
  return !name.empty() && std::ranges::all_of(name, is_plain) ? name : text_of(name);
}

bool is_short(const Tensor& tensor) {
  return tensor.rank() <= 1 && std::cmp_less_equal(tensor.size(), kMaxShownElements) &&
         tensor.dtype() != DType::kComplex64 && tensor.dtype() != DType::kComplex128;
}

// "float32(2)" for a scalar, "int64{1, 2}" for a short vector, and otherwise only the type.
std::string text_of(const Tensor& tensor) {
  if (!is_short(tensor)) return text_of(ValueType::like(tensor).port());
  std::vector<std::string> elements(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    elements[i] =
        tensor.dtype() == DType::kString ? text_of(tensor.data<std::string>()[i]) : element_text(tensor, i);
  }
  if (tensor.rank() == 0) return fmt::format("{}({})", name_of(tensor.dtype()), elements[0]);
  return fmt::format("{}{{{}}}", name_of(tensor.dtype()), fmt::join(elements, ", "));
}

template <class T>
std::string text_of(const std::vector<T>& items) {
  if (items.size() > kMaxShownElements) return fmt::format("[{} items]", items.size());
  std::vector<std::string> texts(items.size());
  std::ranges::transform(items, texts.begin(), [](const T& item) { return text_of(item); });
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

class Printer {
 public:
  Printer(const Graph& graph, std::string indent, std::string& text)
      : graph_(&graph), indent_(std::move(indent)), text_(&text), labels_(graph.types.size()) {}

  // `captured` has the labels, in the graph around it, of what a body captures.
  void print(std::span<const std::string> captured) {
    const size_t own = graph_->inputs.size() - captured.size();
    for (size_t i = 0; i < graph_->inputs.size(); ++i) {
      const std::string input = define(graph_->inputs[i]);
      line(i < own ? "input " + input : fmt::format("capture {} = {}", input, captured[i - own]));
    }
    for (const Node& node : graph_->nodes) print_node(node);
    for (const ValueId id : graph_->outputs) line("output " + use(id));
  }

 private:
  void line(const std::string& text) { *text_ += indent_ + text + '\n'; }

  // A node that became several gave them all its name, so later ones are numbered.
  const std::string& label(ValueId id) {
    if (labels_[id].empty()) {
      labels_[id] = word(graph_->names[id]);
      if (const size_t count = ++uses_[labels_[id]]; count > 1) labels_[id] += fmt::format("#{}", count);
    }
    return labels_[id];
  }

  std::string define(ValueId id) {
    if (id == kNoValue) return "_";
    const ValueType& type = graph_->types[id];
    return fmt::format("{}: {}", label(id), type.dtype == DType::kUndefined ? "?" : text_of(type.port()));
  }

  std::string use(ValueId id) {
    if (id == kNoValue) return "_";
    const std::optional<Tensor>& contents = graph_->types[id].contents;
    if (!contents || !labels_[id].empty()) return label(id);
    return is_short(*contents) ? text_of(*contents)
                               : fmt::format("{}: {}", word(graph_->names[id]), text_of(*contents));
  }

  std::vector<std::string> use_all(std::span<const ValueId> ids) {
    std::vector<std::string> texts(ids.size());
    std::ranges::transform(ids, texts.begin(), [&](ValueId id) { return use(id); });
    return texts;
  }

  void print_node(const Node& node) {
    const std::vector<std::string> inputs = use_all(node.own_inputs());
    std::vector<std::string> outputs(node.outputs.size());
    std::ranges::transform(node.outputs, outputs.begin(), [&](ValueId id) { return define(id); });
    while (outputs.size() > 1 && outputs.back() == "_") outputs.pop_back();
    std::string text =
        fmt::format("{} = {}({})", fmt::join(outputs, ", "), word(node.type), fmt::join(inputs, ", "));
    for (const auto& [name, item] : node.attributes.items()) {
      if (std::holds_alternative<std::monostate>(item)) continue;
      text +=
          fmt::format(" {}={}", word(name), std::visit([](const auto& held) { return text_of(held); }, item));
    }
    line(text);
    for (size_t i = 0; i < node.bodies.size(); ++i) {
      line(fmt::format("  body {}:", i));
      Printer(node.bodies[i], indent_ + "    ", *text_).print(use_all(node.captures(i)));
    }
  }

  const Graph* graph_;
  std::string indent_;
  std::string* text_;
  std::vector<std::string> labels_;  // by ValueId, once it has been met
  std::unordered_map<std::string, size_t> uses_;
};

}  // namespace

std::string print(const Graph& graph) {
  std::string text;
  Printer(graph, "", text).print({});
  return text;
}

}  // namespace kilter::engine
