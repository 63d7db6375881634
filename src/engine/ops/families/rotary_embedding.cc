#include "engine/ops/heads.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

class RotaryEmbedding final : public Op {
 public:
  explicit RotaryEmbedding(const Attributes& attributes)
      : heads_(attributes.get<int64_t>("num_heads", 0)),
        rotated_(attributes.get<int64_t>("rotary_embedding_dim", 0)),
        interleaved_(attributes.flag("interleaved")) {
    if (rotated_ < 0) fail("rotary_embedding_dim must not be negative, but is {}", rotated_);
  }

  void infer(Inference& node) const override {
    const DType dtype = Floats::require(node.in(kData).dtype);
    for (const Input table : {kCosines, kSines}) {
      if (node.in(table).dtype != dtype)
        fail("its inputs mix the types {} and {}", name_of(dtype), name_of(node.in(table).dtype));
      require_rank(node, table, node.has(kPositions) ? 2 : 3);
    }
    if (node.has(kPositions)) TypeSet<int64_t>::require(node.in(kPositions).dtype);
    require_rank(node, kPositions, 2);
    if (!node.yields(dtype)) return;
    const HeadDims in(node.dims(kData), heads_, "num_heads");
    const Dim rotated = rotated_ == 0 ? in.size : rotated_;
    if (in.size.known() && (rotated.size % 2 != 0 || rotated.size > in.size.size)) {
      fail("it cannot rotate {} elements of a head of {} in pairs", rotated.size, in.size.size);
    }
    Dims table = node.dims(kCosines);
    table.back() = floor_div(rotated, 2);
    require_dims(node, kCosines, table);
    require_dims(node, kSines, table);
    if (node.has(kPositions)) {
      require_broadcasts_to(node, kPositions, {in.batch, in.length});
    } else {
      require_broadcasts_to(node, kCosines, {in.batch, in.length, table.back()});
    }
    node.outputs[0].dims = node.dims(kData);
  }

  void run(const Call& call) const override {
    const HeadLayout layout(call.in(kData).shape(), heads_);
    const int64_t pairs = call.in(kCosines).shape().back();
    copy_elements(call.in(kData), 0, call.out(0), 0, call.in(kData).size());
    Floats::visit(call.in(kData).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t sample = 0; sample < layout.batch; ++sample) {
        for (int64_t token = 0; token < layout.length; ++token) {
          const int64_t row = table_row(call, sample, token) * pairs;
          for (int64_t head = 0; head < layout.heads; ++head) {
            rotate(call.out(0).data<T>() + layout.offset(sample, head, token),
                   call.in(kCosines).data<T>() + row, call.in(kSines).data<T>() + row, pairs);
          }
        }
      }
    });
  }

 private:
  enum Input : uint8_t { kData, kCosines, kSines, kPositions };

  static int64_t table_row(const Call& call, int64_t sample, int64_t token) {
    const Shape& shape = call.in(call.has(kPositions) ? kPositions : kCosines).shape();
    const int64_t at = (shape[0] == 1 ? 0 : sample) * shape[1] + (shape[1] == 1 ? 0 : token);
    if (!call.has(kPositions)) return at;
    const int64_t position = call.in(kPositions).data<int64_t>()[at];
    const int64_t rows = call.in(kCosines).shape()[0];
    if (position < 0 || position >= rows)
      fail("the position {} is out of range for a table of {} rows", position, rows);
    return position;
  }

  template <class T>
  void rotate(T* head, const T* cosines, const T* sines, int64_t pairs) const {
    for (int64_t i = 0; i < pairs; ++i) {
      T& real = head[interleaved_ ? 2 * i : i];
      T& imaginary = head[interleaved_ ? 2 * i + 1 : pairs + i];
      const T turned = cosines[i] * real - sines[i] * imaginary;
      imaginary = sines[i] * real + cosines[i] * imaginary;
      real = turned;
    }
  }

  int64_t heads_;
  int64_t rotated_;  // elements of each head; 0 for all
  bool interleaved_;
};

}  // namespace

std::vector<OpDef> rotary_embedding_ops() {
  return {{.name = "RotaryEmbedding",
           .make = make_op<RotaryEmbedding>,
           .since = 23,
           .min_inputs = 3,
           .max_inputs = 4,
           .widen = Widen::kHalves}};
}

}  // namespace kilter::engine
