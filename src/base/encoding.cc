#include "base/encoding.h"

#include <algorithm>
#include <array>

namespace kilter {
namespace {

using namespace std::string_view_literals;

constexpr char32_t kReplacement = 0xfffd;

// Bytes 0x80 to 0x9f. The rest of Windows-1252 is Latin-1.
constexpr std::array<char16_t, 32> kWindows1252{
    0x20ac, 0x0081, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
    0x2039, 0x0152, 0x008d, 0x017d, 0x008f, 0x0090, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
    0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0x009d, 0x017e, 0x0178};

void append_utf8(char32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  text += static_cast<char>((0xff80U >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

// The length of the valid multi-byte character at the start of `bytes`, or 0.
size_t utf8_length(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  if (lead < 0xc2 || lead > 0xf4 || bytes.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeast[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

}  // namespace

void TextDecoder::detect() {
  struct Mark {
    std::string_view bytes;
    size_t unit_bytes;
    bool big_endian;
  };
  for (const Mark& mark :
       {Mark{"\xef\xbb\xbf", 1, false}, Mark{"\xff\xfe\0\0"sv, 4, false}, Mark{"\0\0\xfe\xff"sv, 4, true},
        Mark{"\xff\xfe", 2, false}, Mark{"\xfe\xff", 2, true}}) {
    if (!pending_.starts_with(mark.bytes)) continue;
    pending_.erase(0, mark.bytes.size());
    unit_bytes_ = mark.unit_bytes;
    big_endian_ = mark.big_endian;
    return;
  }
  // Without a mark, UTF-16 shows in the zero half of each digit and separator.
  const size_t sample = std::min<size_t>(pending_.size(), 4096);
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < sample; ++i) zeros[i % 2] += static_cast<size_t>(pending_[i] == 0);
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  unit_bytes_ = more > sample / 8 && fewer < more / 8 + 1 ? 2 : 1;
  big_endian_ = zeros[0] > zeros[1];
}

size_t TextDecoder::decode_bytes(bool last, std::string& text) const {
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const auto ascii = std::ranges::find_if(rest, [](char c) { return (c & 0x80) != 0; }) - rest.begin();
    text += rest.substr(0, ascii);
    rest.remove_prefix(ascii);
    if (rest.empty() || (rest.size() < 4 && !last)) break;
    if (const size_t length = utf8_length(rest)) {
      text += rest.substr(0, length);
      rest.remove_prefix(length);
    } else {
      const auto byte = static_cast<uint8_t>(rest[0]);
      append_utf8(byte < 0xa0 ? kWindows1252[byte - 0x80] : byte, text);
      rest.remove_prefix(1);
    }
  }
  return pending_.size() - rest.size();
}

size_t TextDecoder::decode_units(bool last, std::string& text) const {
  const auto unit_at = [&](size_t at) {
    char32_t unit = 0;
    for (size_t i = 0; i < unit_bytes_; ++i) {
      unit = unit << 8 | static_cast<uint8_t>(pending_[at + (big_endian_ ? i : unit_bytes_ - 1 - i)]);
    }
    return unit;
  };
  size_t at = 0;
  for (; at + (last ? unit_bytes_ : 4) <= pending_.size(); at += unit_bytes_) {
    char32_t code = unit_at(at);
    if (unit_bytes_ == 2 && (code & 0xfc00) == 0xd800 && at + 4 <= pending_.size() &&
        (unit_at(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(at) & 0x3ff));
    }
    append_utf8(code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? kReplacement : code, text);
  }
  return at;
}

void TextDecoder::decode(std::string_view bytes, bool last, std::string& text) {
  pending_ += bytes;
  if (unit_bytes_ == 0) detect();
  pending_.erase(0, unit_bytes_ == 1 ? decode_bytes(last, text) : decode_units(last, text));
}

std::string decode_text(std::string_view bytes) {
  std::string text;
  TextDecoder().decode(bytes, true, text);
  if (text.find('\r') == std::string::npos) return text;
  std::string lines;
  lines.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r') {
      lines += text[i];
    } else if (i + 1 == text.size() || text[i + 1] != '\n') {
      lines += '\n';
    }
  }
  return lines;
}

}  // namespace kilter
