#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace kilter {

// The `key=value` lines of a LightGBM header or tree. A bare word is a key with no value.
class LightGbmFields {
 public:
  // `block` must outlive this.
  explicit LightGbmFields(std::string_view block);

  bool has(std::string_view key) const { return values_.contains(key); }

  // Each throws if the line is absent or holds something else.
  std::string_view text(std::string_view key) const;
  std::vector<std::string_view> words(std::string_view key) const;
  std::vector<std::string_view> words(std::string_view key, size_t count) const;
  std::vector<double> numbers(std::string_view key, size_t count) const;
  std::vector<int64_t> integers(std::string_view key, size_t count) const;
  int64_t integer(std::string_view key, int64_t least, int64_t most = INT32_MAX) const;

 private:
  std::map<std::string_view, std::string_view> values_;
};

}  // namespace kilter
