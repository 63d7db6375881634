#pragma once

#include <flatbuffers/table.h>
#include <flatbuffers/verifier.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"

namespace kilter::tflite {

// A FlatBuffer that is verified as it is read, so that no schema is needed.
class Buffer {
 public:
  // Weights may follow the FlatBuffer itself, which is always under 2 GB.
  explicit Buffer(std::string_view file)
      : start_(reinterpret_cast<const uint8_t*>(file.data())),
        verifier_(start_, std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), options()),
        allowance_(16 * file.size() + (1 << 20)) {}

  static void require(bool holds) {
    if (!holds) fail("it points outside itself");
  }

  flatbuffers::Verifier& verifier() { return verifier_; }

  // Where the offset that is stored at `place` leads.
  const uint8_t* follow(const uint8_t* place) const {
    const size_t offset = verifier_.VerifyOffset(place - start_);
    require(offset != 0);
    return place + offset;
  }

  const uint8_t* root() const { return follow(start_); }

  // Parts can be shared, so a small file could otherwise unfold into any amount of memory.
  void spend(size_t bytes) {
    if (bytes > allowance_) fail("its parts overlap");
    allowance_ -= bytes;
  }

 private:
  static flatbuffers::Verifier::Options options() {
    flatbuffers::Verifier::Options options;
    options.max_tables = FLATBUFFERS_MAX_BUFFER_SIZE;
    return options;
  }

  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  size_t allowance_;
};

// A field is named by its position in the schema. One that is absent reads as zero or empty.
class Table {
 public:
  Table(Buffer& buffer, const uint8_t* start)
      : buffer_(&buffer), table_(reinterpret_cast<const flatbuffers::Table*>(start)) {
    buffer.spend(32);
    Buffer::require(table_->VerifyTableStart(buffer.verifier()) && buffer.verifier().EndTable());
  }

  bool has(int field) const { return table_->CheckField(slot(field)); }

  template <class T>
  T number(int field) const {
    Buffer::require(table_->VerifyField<T>(buffer_->verifier(), slot(field), sizeof(T)));
    return table_->GetField<T>(slot(field), 0);
  }

  // The bytes of a vector, in place.
  std::string_view bytes(int field, size_t element_size = 1) const {
    if (!has(field)) return {};
    const uint8_t* vector = buffer_->follow(table_->GetAddressOf(slot(field)));
    Buffer::require(buffer_->verifier().VerifyVectorOrString(vector, element_size));
    return {reinterpret_cast<const char*>(vector) + sizeof(Offset),
            flatbuffers::ReadScalar<Offset>(vector) * element_size};
  }

  template <class T>
  std::vector<T> numbers(int field) const {
    const std::string_view stored = bytes(field, sizeof(T));
    buffer_->spend(stored.size());
    std::vector<T> values(stored.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), stored.data(), stored.size());
    return values;
  }

  std::string text(int field) const {
    const std::string_view stored = bytes(field);
    buffer_->spend(stored.size());
    return std::string(stored);
  }

  std::optional<Table> table(int field) const {
    if (!has(field)) return std::nullopt;
    return Table(*buffer_, buffer_->follow(table_->GetAddressOf(slot(field))));
  }

  std::vector<Table> tables(int field) const {
    const std::string_view offsets = bytes(field, sizeof(Offset));
    std::vector<Table> found;
    for (size_t at = 0; at < offsets.size(); at += sizeof(Offset)) {
      found.emplace_back(*buffer_, buffer_->follow(reinterpret_cast<const uint8_t*>(&offsets[at])));
    }
    return found;
  }

 private:
  using Offset = flatbuffers::uoffset_t;

  // A table's layout starts with two sizes, and then has two bytes for each field.
  static flatbuffers::voffset_t slot(int field) { return static_cast<flatbuffers::voffset_t>(4 + 2 * field); }

  Buffer* buffer_;
  const flatbuffers::Table* table_;
};

}  // namespace kilter::tflite
