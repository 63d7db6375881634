#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "kilter/value.h"

namespace kilter::engine {

// A node's attributes as its file gave them. Operators read them once, when they are made.
class Attributes {
 public:
  // The monostate stands for a kind that no operator reads. A Port is a type. Graphs are a node's bodies.
  using Item = std::variant<std::monostate, int64_t, float, std::string, Tensor, std::vector<int64_t>,
                            std::vector<float>, std::vector<std::string>, Port>;
  using Items = std::map<std::string, Item, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Items::value_type> items) : items_(items) {}

  const Items& items() const { return items_; }
  void set(std::string name, Item item) { items_.insert_or_assign(std::move(name), std::move(item)); }
  bool has(std::string_view name) const { return items_.contains(name); }

  // Null if absent.
  template <class T>
  const T* find(std::string_view name) const {
    const auto found = items_.find(name);
    if (found == items_.end()) return nullptr;
    if (const T* item = std::get_if<T>(&found->second)) return item;
    fail("the attribute {} has the wrong type", name);
  }

  template <class T>
  const T& get(std::string_view name) const {
    if (const T* item = find<T>(name)) return *item;
    fail("the attribute {} is missing", name);
  }

  template <class T>
  T get(std::string_view name, const T& fallback) const {
    const T* item = find<T>(name);
    return item != nullptr ? *item : fallback;
  }

  bool flag(std::string_view name, bool fallback = false) const {
    return get<int64_t>(name, fallback ? 1 : 0) != 0;
  }

  // The position in `words` of a text attribute, as an enum in the same order. The first is the default.
  template <class Enum = size_t>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> words) const {
    return static_cast<Enum>(position_of(name, words));
  }

  // Empty if absent.
  template <class T>
  std::span<const T> list(std::string_view name) const {
    const auto* items = find<std::vector<T>>(name);
    return items != nullptr ? std::span<const T>(*items) : std::span<const T>();
  }

 private:
  size_t position_of(std::string_view name, std::initializer_list<std::string_view> words) const;

  Items items_;
};

}  // namespace kilter::engine
