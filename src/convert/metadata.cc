#include "convert/metadata.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/encoding.h"
#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

using Json = nlohmann::json;

constexpr const char* kFormatKey = "kilter_format";
constexpr const char* kFormat = "1";
constexpr const char* kNamesKey = "feature_names";
constexpr const char* kCategoricalKey = "categorical_features";
constexpr const char* kCategoriesKey = "categories";
constexpr const char* kInputTypeKey = "input_type";
constexpr const char* kRoundingKey = "threshold_rounding";

// From here on, several integers share one double.
constexpr double kExactIntegers = 0x1p53;

// A discarded value if the text is not JSON.
Json parse(std::string_view text) { return Json::parse(text, nullptr, /*allow_exceptions=*/false); }

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string value_of(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string() : found->second;
}

Json to_json(const Category& category) {
  const double* number = std::get_if<double>(&category);
  if (number != nullptr && std::abs(*number) < kExactIntegers && *number == std::trunc(*number)) {
    return static_cast<int64_t>(*number);
  }
  return std::visit([](const auto& value) { return Json(value); }, category);
}

std::optional<std::vector<Category>> to_categories(const Json& list) {
  if (!list.is_array()) return std::nullopt;
  std::vector<Category> categories;
  for (const Json& item : list) {
    if (item.is_string()) {
      categories.emplace_back(item.get<std::string>());
    } else if (item.is_boolean()) {
      categories.emplace_back(item.get<bool>());
    } else if (item.is_number_float() ||
               (item.is_number() && std::abs(item.get<double>()) < kExactIntegers)) {
      categories.emplace_back(item.get<double>());
    } else if (std::ranges::all_of(item, [](const Json& part) { return part.is_primitive(); })) {
      categories.emplace_back(dump(item));  // a long integer or a tuple, which keeps its place as text
    } else {
      return std::nullopt;
    }
  }
  return categories;
}

std::optional<std::vector<std::string>> to_names(const Json& list) {
  if (!list.is_array() || !std::ranges::all_of(list, [](const Json& name) { return name.is_string(); })) {
    return std::nullopt;
  }
  return list.get<std::vector<std::string>>();
}

// Python writes a bare Infinity, which JSON lacks.
std::string with_infinities_as_text(std::string_view text) {
  std::string json;
  bool in_string = false;
  while (!text.empty()) {
    size_t length = in_string && text.front() == '\\' ? std::min<size_t>(2, text.size()) : 1;
    if (!in_string && (text.starts_with("Infinity") || text.starts_with("-Infinity"))) {
      json += text.front() == '-' ? R"("-inf")" : R"("inf")";
      length = text.find('y') + 1;
    } else {
      json += text.substr(0, length);
      in_string ^= text.front() == '"';
    }
    text.remove_prefix(length);
  }
  return json;
}

bool written_by_kilter(const Metadata& metadata) {
  if (!metadata.contains(kFormatKey)) return false;
  const std::string format = value_of(metadata, kFormatKey);
  if (format != kFormat) {
    fail("the metadata has {} {}, but this version reads only {}; update Kilter or convert the model again",
         kFormatKey, quote(format), kFormat);
  }
  return true;
}

[[noreturn]] void fail_as_damaged(const char* key, std::string_view expected) {
  fail("the metadata entry '{}' is damaged: expected {}; convert the model again", key, expected);
}

}  // namespace

Metadata write_metadata(const Features& features, const std::vector<size_t>& categorical_columns,
                        const Precision& precision) {
  std::set<size_t> columns(categorical_columns.begin(), categorical_columns.end());
  Json categories = Json::object();
  for (const auto& [column, list] : features.categories) {
    columns.insert(column);
    Json& entry = categories[features.names.at(column)] = Json::array();
    for (const Category& category : list) entry.push_back(to_json(category));
  }
  Json categorical = Json::array();
  for (const size_t column : columns) categorical.push_back(features.names.at(column));

  Metadata metadata = {{kFormatKey, kFormat},
                       {kNamesKey, dump(features.names)},
                       {kCategoricalKey, dump(categorical)},
                       {kCategoriesKey, dump(categories)},
                       {kInputTypeKey, std::string(name_of(precision.input_type))}};
  if (precision.input_type == DType::kFloat32) {
    metadata[kRoundingKey] = precision.rounding == Rounding::kNearest ? "nearest" : "down";
  }
  return metadata;
}

std::optional<Features> features_from_metadata(const Metadata& metadata) {
  const auto names = to_names(parse(value_of(metadata, kNamesKey)));
  if (!written_by_kilter(metadata)) {
    return names && !names->empty() ? std::optional(Features{.names = *names}) : std::nullopt;
  }
  if (!names) fail_as_damaged(kNamesKey, "a JSON list of names");
  Features features{.names = *names};
  const Json categories = parse(value_of(metadata, kCategoriesKey));
  if (!categories.is_object()) fail_as_damaged(kCategoriesKey, "a JSON object");
  for (const auto& [name, list] : categories.items()) {
    const auto column = std::ranges::find(*names, name);
    auto values = to_categories(list);
    if (column == names->end() || !values) {
      fail_as_damaged(kCategoriesKey, fmt::format("{} to be a feature with a list of values", quote(name)));
    }
    features.categories[column - names->begin()] = std::move(*values);
  }
  return features;
}

std::optional<Precision> precision_from_metadata(const Metadata& metadata) {
  if (!written_by_kilter(metadata)) return std::nullopt;
  const bool narrow = value_of(metadata, kInputTypeKey) == name_of(DType::kFloat32);
  return Precision{narrow ? DType::kFloat32 : DType::kFloat64,
                   value_of(metadata, kRoundingKey) == "nearest" ? Rounding::kNearest : Rounding::kDown};
}

std::vector<std::string> read_feature_names(const Path& path) {
  const std::string text = read_text_file(path);
  const Json json = parse(text);
  const auto names = to_names(json.is_object() && json.contains(kNamesKey) ? json[kNamesKey] : json);
  if (!names || names->empty()) {
    fail(R"({}: expected a JSON list of feature names, such as ["age", "income"], but found {})",
         path.string(), quote(trim(text)));
  }
  std::set<std::string_view> seen;
  for (const std::string& name : *names) {
    if (!seen.insert(name).second) fail("{}: the name {} is listed twice", path.string(), quote(name));
  }
  return *names;
}

std::optional<std::vector<std::vector<Category>>> parse_category_lists(std::string_view text) {
  const Json json = parse(with_infinities_as_text(text));
  if (!json.is_null() && !json.is_array()) return std::nullopt;
  std::vector<std::vector<Category>> lists;
  for (const Json& list : json) {
    auto categories = to_categories(list);
    if (!categories) return std::nullopt;
    lists.push_back(std::move(*categories));
  }
  return lists;
}

}  // namespace kilter
