#include "base/text.h"
#include "engine/ops/key_index.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// Counts the n-grams of a pool in each row. The pool is a trie over the positions that KeyIndex gives words.
class TfIdfVectorizer final : public Op {
 public:
  explicit TfIdfVectorizer(const Attributes& attributes)
      : TfIdfVectorizer(attributes, read_one_list(attributes, {"pool_strings", "pool_int64s"})) {}

  void infer(Inference& node) const override {
    words_.require_type(Indices::has(node.in(0).dtype) ? DType::kInt64 : node.in(0).dtype);
    if (!node.yields(DType::kFloat32)) return;
    const Dims& dims = node.dims(0);
    if (dims.empty() || dims.size() > 2)
      fail("it takes a vector or a matrix, not the shape {}", to_string(dims));
    node.outputs[0].dims.emplace(dims).back() = width_;
  }

  size_t scratch_bytes(const Call& call) const override {
    return call.in(0).shape().back() * sizeof(int64_t);
  }

  void run(const Call& call) const override {
    const int64_t length = call.in(0).shape().back();
    const std::span words(reinterpret_cast<int64_t*>(call.scratch), static_cast<size_t>(length));
    std::ranges::fill(call.out(0).values<float>(), 0.0F);
    for (int64_t row = 0; row < call.out(0).size() / width_.size; ++row) {
      for (int64_t i = 0; i < length; ++i) words[i] = words_.find(call.in(0), row * length + i);
      for (int64_t first = 0; first < length; ++first) {
        count_from(words.subspan(first), call.out(0).data<float>() + row * width_.size);
      }
    }
  }

 private:
  enum class Mode : uint8_t { kTf, kIdf, kTfIdf };

  // A node of the trie. The root is the first.
  struct Prefix {
    std::map<int64_t, size_t> longer;  // by the next word
    int64_t column = -1;               // if it is an n-gram of the pool
    float weight = 1;
  };

  TfIdfVectorizer(const Attributes& attributes, const Tensor& pool)
      : words_(pool),
        mode_(attributes.choice<Mode>("mode", {"TF", "IDF", "TFIDF"})),
        min_length_(attributes.get<int64_t>("min_gram_length")),
        max_length_(attributes.get<int64_t>("max_gram_length")),
        max_skip_(attributes.get<int64_t>("max_skip_count")) {
    if (min_length_ < 1 || max_length_ < min_length_)
      fail("its n-grams cannot be {} to {} long", min_length_, max_length_);
    if (max_skip_ < 0) fail("its max_skip_count is {}, which is negative", max_skip_);
    const std::span<const int64_t> columns = attributes.list<int64_t>("ngram_indexes");
    const std::span<const float> weights = attributes.list<float>("weights");
    const std::vector<size_t> ngrams = add_pool(pool, attributes.list<int64_t>("ngram_counts"));
    if (ngrams.empty() || columns.size() != ngrams.size() ||
        (!weights.empty() && weights.size() != ngrams.size())) {
      fail("it has {} ngram_indexes and {} weights for {}", columns.size(), weights.size(),
           count_of(std::ssize(ngrams), "n-gram"));
    }
    for (size_t i = 0; i < ngrams.size(); ++i) {
      if (columns[i] < 0) fail("its ngram_indexes hold the negative index {}", columns[i]);
      trie_[ngrams[i]].column = columns[i];
      if (!weights.empty() && mode_ != Mode::kTf) trie_[ngrams[i]].weight = weights[i];
    }
    width_ = Dim(std::ranges::max(columns)) + 1;
  }

  // The n-grams of n words begin at starts[n - 1]. Gives the node of each.
  std::vector<size_t> add_pool(const Tensor& pool, std::span<const int64_t> starts) {
    std::vector<size_t> ngrams;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t begin = starts[length - 1];
      const int64_t end = length < std::ssize(starts) ? starts[length] : pool.size();
      if (begin < 0 || end < begin || end > pool.size() || (end - begin) % length != 0) {
        fail("its ngram_counts put the {}-grams from {} to {}, in a pool of {}", length, begin, end,
             pool.size());
      }
      for (int64_t at = begin; at < end;) {
        size_t node = 0;
        for (int64_t i = 0; i < length; ++i) {
          node = trie_[node].longer.try_emplace(words_.find(pool, at++), trie_.size()).first->second;
          if (node == trie_.size()) trie_.emplace_back();
        }
        ngrams.push_back(node);
      }
    }
    return ngrams;
  }

  // Counts those that begin with the first of `words`.
  void count_from(std::span<const int64_t> words, float* counts) const {
    const int64_t last_skip = max_length_ == 1 ? 0 : std::min(max_skip_, std::ssize(words));
    for (int64_t skip = 0; skip <= last_skip; ++skip) {
      // A single word is the same n-gram at every skip.
      const int64_t shortest = std::max<int64_t>(min_length_, skip == 0 ? 1 : 2);
      const Prefix* prefix = trie_.data();
      for (int64_t length = 1, at = 0; length <= max_length_ && at < std::ssize(words);
           ++length, at += skip + 1) {
        const auto found = prefix->longer.find(words[at]);
        if (found == prefix->longer.end()) break;
        prefix = &trie_[found->second];
        if (length < shortest || prefix->column < 0) continue;
        counts[prefix->column] = prefix->weight + (mode_ == Mode::kIdf ? 0 : counts[prefix->column]);
      }
    }
  }

  KeyIndex words_;
  Mode mode_;
  int64_t min_length_;
  int64_t max_length_;
  int64_t max_skip_;
  std::vector<Prefix> trie_ = std::vector<Prefix>(1);
  Dim width_;
};

}  // namespace

std::vector<OpDef> ngrams_ops() {
  return {{.name = "TfIdfVectorizer", .make = make_op<TfIdfVectorizer>, .since = 9}};
}

}  // namespace kilter::engine
