#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kilter {

// A value of XGBoost's JSON or UBJSON. A general parser will not do: XGBoost writes a bare NaN, and its
// decimals must be rounded once, straight to float32.
struct XgboostValue {
  enum class Kind : uint8_t { kNull, kNumber, kText, kList, kObject };

  // Null if there is no such member.
  const XgboostValue* find(std::string_view key) const;

  // Each throws if the member is absent or holds something else.
  const XgboostValue& object(std::string_view key) const { return member(key, Kind::kObject); }
  const std::string& text(std::string_view key) const { return member(key, Kind::kText).characters; }
  const std::vector<XgboostValue>& items(std::string_view key) const;
  const std::vector<double>& numbers(std::string_view key) const;
  const std::vector<double>& numbers(std::string_view key, size_t count) const;
  // XGBoost writes most of its parameters as text.
  int64_t integer(std::string_view key, int64_t least, int64_t most = INT32_MAX) const;

  const XgboostValue& member(std::string_view key, Kind wanted) const;

  Kind kind = Kind::kNull;
  std::string name;  // as a member of an object
  std::string characters;
  std::vector<double> scalars;         // a number, or those in a list; true and false are 1 and 0
  std::vector<XgboostValue> children;  // an object's members, or whatever else is in a list
};

bool starts_as_ubjson(std::string_view bytes);

// JSON is expected in UTF-8.
XgboostValue parse_xgboost_json(std::string_view text);
XgboostValue parse_xgboost_ubjson(std::string_view bytes);

// Throws unless `value`, which is from the list `key`, is a whole number in the range.
int64_t whole_number(std::string_view key, double value, int64_t least, int64_t most);

}  // namespace kilter
