#pragma once

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "kilter/tensor.h"

namespace kilter::ipc {

// How a type travels. Numbers, enums, strings, paths, tensors, and vectors, maps, optionals, pairs
// and variants of them are provided. A struct joins in by listing its members:
//
//   static auto fields(auto& self) { return std::tie(self.name, self.size); }
//
// and one that cannot be changed by specialising Fields with an `of` of the same form.
template <class T>
struct Fields {
  static auto of(auto& self) { return T::fields(self); }
};

// Values that are taken out in the order, and as the types, that they were put in.
class Message {
 public:
  template <class... Values>
  static Message of(const Values&... values) {
    Message message;
    message.put(values...);
    return message;
  }

  // A numeric tensor is not copied until the message is sent.
  template <class... Values>
  void put(const Values&... values) {
    (write(values), ...);
  }

  template <class T>
  T take() {
    T value{};
    read(value);
    return value;
  }

 private:
  friend class Channel;

  template <class T>
  static constexpr bool kIsPlain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

  std::string_view take_bytes(size_t count);
  size_t take_count();

  void write(std::string_view text);
  void write(const char* text) { write(std::string_view(text)); }
  void write(const std::string& text) { write(std::string_view(text)); }
  void read(std::string& text) { text = take_bytes(take_count()); }

  void write(const std::filesystem::path& path) { write(path.native()); }
  void read(std::filesystem::path& path) { path = take<std::string>(); }

  void write(const Tensor& tensor);
  void read(Tensor& tensor);

  template <class T>
  void write(const T& value) {
    if constexpr (kIsPlain<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      std::apply([this](const auto&... members) { this->put(members...); }, Fields<T>::of(value));
    }
  }
  template <class T>
  void read(T& value) {
    if constexpr (kIsPlain<T>) {
      std::memcpy(&value, take_bytes(sizeof value).data(), sizeof value);
    } else {
      std::apply([this](auto&... members) { (this->read(members), ...); }, Fields<T>::of(value));
    }
  }

  template <class T>
  void write(const std::vector<T>& items) {
    write(items.size());
    for (const T& item : items) write(item);
  }
  template <class T>
  void read(std::vector<T>& items) {
    for (size_t left = take_count(); left > 0; --left) items.push_back(take<T>());
  }

  template <class Key, class T>
  void write(const std::map<Key, T>& items) {
    write(items.size());
    for (const auto& item : items) write(item);
  }
  template <class Key, class T>
  void read(std::map<Key, T>& items) {
    for (size_t left = take_count(); left > 0; --left) items.insert(take<std::pair<Key, T>>());
  }

  template <class First, class Second>
  void write(const std::pair<First, Second>& pair) {
    put(pair.first, pair.second);
  }
  template <class First, class Second>
  void read(std::pair<First, Second>& pair) {
    read(pair.first);
    read(pair.second);
  }

  template <class T>
  void write(const std::optional<T>& item) {
    write(item.has_value());
    if (item) write(*item);
  }
  template <class T>
  void read(std::optional<T>& item) {
    if (take<bool>()) item = take<T>();
  }

  template <class... Types>
  void write(const std::variant<Types...>& item) {
    write(item.index());
    std::visit([this](const auto& held) { this->write(held); }, item);
  }
  template <class... Types>
  void read(std::variant<Types...>& item) {
    const auto index = take<size_t>();
    size_t position = 0;
    ((position++ == index ? void(item.template emplace<Types>(take<Types>())) : void()), ...);
  }

  std::string bytes_;
  std::vector<Tensor> tensors_;  // the numeric ones, which travel apart from the bytes
  size_t next_byte_ = 0;
  size_t next_tensor_ = 0;
};

}  // namespace kilter::ipc
