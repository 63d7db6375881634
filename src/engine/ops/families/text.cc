#include <re2/re2.h>
#include <utf8proc.h>

#include <unordered_set>

#include "base/memory.h"
#include "base/text.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

using Texts = TypeSet<std::string>;
using Pieces = std::vector<std::string_view>;

// A few dozen nodes that each double a string would otherwise take all memory.
constexpr size_t kMaxStringBytes = size_t{256} << 20;

struct Character {
  int32_t code;
  size_t bytes;
};

// `text` is not empty.
Character first_character(std::string_view text) {
  int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  if (bytes < 0) fail("a string is not valid UTF-8");
  return {code, static_cast<size_t>(bytes)};
}

int64_t character_count(std::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).bytes);
  return count;
}

std::unique_ptr<const RE2> compile_pattern(const std::string& pattern, bool longest_match) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(longest_match);
  auto regex = std::make_unique<const RE2>(pattern, options);
  if (!regex->ok()) fail("the pattern {} is not valid: {}", quote(pattern), printable(regex->error()));
  return regex;
}

// `shape` with one more axis, as long as the longest row.
Tensor padded_rows(Shape shape, const std::vector<Pieces>& rows, std::string_view padding) {
  size_t width = 0;
  for (const Pieces& row : rows) width = std::max(width, row.size());
  shape.push_back(static_cast<int64_t>(width));
  Tensor table(DType::kString, std::move(shape));
  require_memory(table.size() * padding.size());
  std::string* next = table.data<std::string>();
  for (const Pieces& row : rows) {
    for (size_t i = 0; i < width; ++i) *next++ = i < row.size() ? row[i] : padding;
  }
  return table;
}

class StringConcat final : public Op {
 public:
  void infer(Inference& node) const override {
    if (node.yields(Texts::require(common_dtype(node)))) node.outputs[0].dims = broadcast(node);
  }

  void run(const Call& call) const override {
    const auto* left = call.in(0).data<std::string>();
    const auto* right = call.in(1).data<std::string>();
    size_t total = 0;
    for_each_broadcast<2>(call, [&](int64_t /*index*/, const auto& at) {
      const size_t bytes = left[at[0]].size() + right[at[1]].size();
      if (bytes > kMaxStringBytes) fail("a string would be over the limit of {} MiB", kMaxStringBytes >> 20);
      total += bytes;
    });
    require_memory(total);
    for_each_broadcast<2>(call, [&](int64_t index, const auto& at) {
      call.out(0).data<std::string>()[index].assign(left[at[0]]).append(right[at[1]]);
    });
  }
};

class StringSplit final : public Op {
 public:
  explicit StringSplit(const Attributes& attributes)
      : delimiter_(attributes.get<std::string>("delimiter", "")),
        max_splits_(attributes.get<int64_t>("maxsplit", -1)) {}

  Traits traits() const override { return {.makes_outputs = true}; }

  void infer(Inference& node) const override {
    node.outputs[1] = {.dtype = DType::kInt64, .dims = node.in(0).dims};
    if (node.yields(Texts::require(node.in(0).dtype)))
      node.outputs[0].dims.emplace(node.dims(0)).emplace_back();
  }

  void run(const Call& call) const override {
    std::vector<Pieces> rows;
    for (const std::string& text : call.in(0).values<std::string>()) rows.push_back(pieces_of(text));
    call.out(0) = padded_rows(call.in(0).shape(), rows, "");
    call.out(1) = Tensor(DType::kInt64, call.in(0).shape());
    std::ranges::transform(rows, call.out(1).data<int64_t>(),
                           [](const Pieces& row) { return std::ssize(row); });
  }

 private:
  Pieces pieces_of(std::string_view text) const {
    constexpr std::string_view kSpaces = " \t\n\v\f\r";
    const bool at_spaces = delimiter_.empty();
    if (at_spaces) text = trim(text);
    if (text.empty()) return {};
    Pieces pieces;
    while (std::ssize(pieces) != max_splits_) {
      const size_t end = at_spaces ? text.find_first_of(kSpaces) : text.find(delimiter_);
      if (end == std::string_view::npos) break;
      pieces.push_back(text.substr(0, end));
      text = at_spaces ? trim(text.substr(end + 1)) : text.substr(end + delimiter_.size());
    }
    pieces.push_back(text);
    return pieces;
  }

  std::string delimiter_;
  int64_t max_splits_;  // negative for no limit
};

enum class Case : uint8_t { kUnchanged, kLower, kUpper };

// By Unicode's one-to-one mappings, whatever locales are installed.
std::string with_case(std::string_view text, Case to) {
  if (to == Case::kUnchanged) return std::string(text);
  // Unicode gives it no single capital, but utf8proc does.
  constexpr int32_t kSharpS = 0xDF;
  std::string changed;
  while (!text.empty()) {
    auto [code, bytes] = first_character(text);
    text.remove_prefix(bytes);
    if (code != kSharpS) code = to == Case::kLower ? utf8proc_tolower(code) : utf8proc_toupper(code);
    std::array<uint8_t, 4> encoded{};
    changed.append(encoded.begin(), encoded.begin() + utf8proc_encode_char(code, encoded.data()));
  }
  return changed;
}

class StringNormalizer final : public Op {
 public:
  explicit StringNormalizer(const Attributes& attributes)
      : result_case_(attributes.choice<Case>("case_change_action", {"NONE", "LOWER", "UPPER"})),
        comparing_case_(attributes.flag("is_case_sensitive") ? Case::kUnchanged : Case::kLower) {
    const auto locale = attributes.get<std::string>("locale", "");
    if (locale.starts_with("tr") || locale.starts_with("az")) {
      unsupported("the locale {} has case rules of its own", quote(locale));
    }
    for (const std::string& word : attributes.list<std::string>("stopwords")) {
      stop_words_.insert(with_case(word, comparing_case_));
    }
  }

  Traits traits() const override { return {.makes_outputs = true}; }

  void infer(Inference& node) const override {
    if (!node.yields(Texts::require(node.in(0).dtype))) return;
    const Dims& dims = node.dims(0);
    if (dims.size() != 1 && (dims.size() != 2 || (dims[0].known() && dims[0].size != 1))) {
      fail("it takes one row of strings, not the shape {}", to_string(dims));
    }
    node.outputs[0].dims.emplace(dims.size(), Dim(1)).back() = Dim();
  }

  void run(const Call& call) const override {
    std::vector<std::string> kept;
    for (const std::string& text : call.in(0).values<std::string>()) {
      if (!stop_words_.empty() && stop_words_.contains(with_case(text, comparing_case_))) continue;
      kept.push_back(with_case(text, result_case_));
    }
    if (kept.empty()) kept.emplace_back();
    Shape shape = call.in(0).shape();
    shape.back() = std::ssize(kept);
    call.out(0) = Tensor::of(std::move(shape), kept);
  }

 private:
  Case result_case_;
  Case comparing_case_;
  std::unordered_set<std::string> stop_words_;
};

class RegexFullMatch final : public Op {
 public:
  explicit RegexFullMatch(const Attributes& attributes)
      : regex_(compile_pattern(attributes.get<std::string>("pattern", ""), false)) {}

  void infer(Inference& node) const override {
    Texts::require(node.in(0).dtype);
    node.outputs[0] = {.dtype = DType::kBool, .dims = node.in(0).dims};
  }

  void run(const Call& call) const override {
    std::ranges::transform(call.in(0).values<std::string>(), call.out(0).data<bool>(),
                           [&](const std::string& text) { return RE2::FullMatch(text, *regex_); });
  }

 private:
  std::unique_ptr<const RE2> regex_;
};

// Tokens are the matches of one pattern, or what is left between the matches of others, or characters.
class Tokenizer final : public Op {
 public:
  explicit Tokenizer(const Attributes& attributes)
      : padding_(attributes.get<std::string>("pad_value")),
        min_characters_(attributes.get<int64_t>("mincharnum")),
        marks_ends_(attributes.flag("mark")) {
    if (min_characters_ < 1) fail("its mincharnum must be positive, but is {}", min_characters_);
    const std::span<const std::string> separators = attributes.list<std::string>("separators");
    const auto token = separators.empty() ? attributes.get<std::string>("tokenexp") : "";
    if (token == "." || (separators.size() == 1 && separators[0].empty())) {
      token_ = compile_pattern("(?s).", true);
    } else if (separators.empty()) {
      token_ = compile_pattern(token, true);
    } else {
      for (const std::string& separator : separators) separators_.push_back(compile_pattern(separator, true));
    }
  }

  Traits traits() const override { return {.makes_outputs = true}; }

  void infer(Inference& node) const override {
    if (!node.yields(Texts::require(node.in(0).dtype))) return;
    const Dims& dims = node.dims(0);
    if (dims.empty() || dims.size() > 2)
      fail("it takes a vector or a matrix, not the shape {}", to_string(dims));
    node.outputs[0].dims.emplace(dims).emplace_back();
  }

  void run(const Call& call) const override {
    std::vector<Pieces> rows;
    for (const std::string& text : call.in(0).values<std::string>()) {
      character_count(text);  // RE2 would pass over what is not UTF-8
      rows.push_back(token_ ? matches_in(text) : separated(text));
    }
    if (marks_ends_ && !std::ranges::all_of(rows, &Pieces::empty)) {
      for (Pieces& row : rows) {
        row.insert(row.begin(), "\x02");
        row.emplace_back("\x03");
      }
    }
    call.out(0) = padded_rows(call.in(0).shape(), rows, padding_);
  }

 private:
  struct Match {
    size_t begin;
    size_t end;
  };

  static std::optional<Match> search(const RE2& regex, std::string_view text, size_t from) {
    absl::string_view found;
    if (from >= text.size() || !regex.Match(text, from, text.size(), RE2::UNANCHORED, &found, 1))
      return std::nullopt;
    const auto begin = static_cast<size_t>(found.data() - text.data());
    if (begin == text.size()) return std::nullopt;
    return Match{begin, begin + found.size()};
  }

  static size_t after_character(std::string_view text, size_t at) {
    return at + first_character(text.substr(at)).bytes;
  }

  bool keep_if_long(std::string_view token, Pieces& tokens) const {
    if (character_count(token) < min_characters_) return false;
    tokens.push_back(token);
    return true;
  }

  Pieces matches_in(std::string_view text) const {
    Pieces tokens;
    for (size_t from = 0; const std::optional<Match> match = search(*token_, text, from);) {
      const bool kept = keep_if_long(text.substr(match->begin, match->end - match->begin), tokens);
      from = kept ? match->end : after_character(text, match->begin);
    }
    return tokens;
  }

  Pieces separated(std::string_view whole) const {
    Pieces tokens(1, whole);
    for (const auto& separator : separators_) {
      for (const std::string_view text : std::exchange(tokens, {})) {
        size_t from = 0;
        while (const std::optional<Match> match = search(*separator, text, from)) {
          keep_if_long(text.substr(from, match->begin - from), tokens);
          from = match->end > match->begin ? match->end : after_character(text, match->begin);
        }
        keep_if_long(text.substr(from), tokens);
      }
    }
    return tokens;
  }

  std::string padding_;
  int64_t min_characters_;
  bool marks_ends_;
  std::unique_ptr<const RE2> token_;
  std::vector<std::unique_ptr<const RE2>> separators_;
};

}  // namespace

std::vector<OpDef> text_ops() {
  return {
      {.name = "StringConcat", .make = make_op<StringConcat>, .since = 20, .min_inputs = 2, .max_inputs = 2},
      {.name = "StringSplit", .make = make_op<StringSplit>, .since = 20, .outputs = 2, .required_outputs = 2},
      {.name = "StringNormalizer", .make = make_op<StringNormalizer>, .since = 10},
      {.name = "RegexFullMatch", .make = make_op<RegexFullMatch>, .since = 20},
      {.name = "Tokenizer", .make = make_op<Tokenizer>, .domain = kMicrosoftDomain},
  };
}

}  // namespace kilter::engine
