#include "engine/devices/cpu/packed_weights.h"

#include <map>
#include <mutex>

namespace kilter::engine {
namespace {

using Key = std::tuple<uintptr_t, size_t, size_t, bool>;
struct Packed;

// The weights that some kernel now holds. Each keeps this alive, as a Program may outlive static objects.
struct Registry {
  std::mutex mutex;
  std::map<Key, std::weak_ptr<const Packed>> entries;
};

struct Packed {
  Packed(std::shared_ptr<Registry> owner, Key name, Tensor weights, kernels::PackedMatrix packed)
      : registry(std::move(owner)),
        key(std::move(name)),
        source(std::move(weights)),
        matrix(std::move(packed)) {}
  Packed(const Packed&) = delete;
  Packed& operator=(const Packed&) = delete;

  ~Packed() {
    const std::scoped_lock lock(registry->mutex);
    registry->entries.erase(key);
  }

  std::shared_ptr<Registry> registry;
  Key key;
  Tensor source;  // so that no other tensor gets its address
  kernels::PackedMatrix matrix;
};

}  // namespace

std::shared_ptr<const kernels::PackedMatrix> pack_weights(const ValueType& operand, bool transposed) {
  if (!operand.contents || operand.contents->rank() != 2) return nullptr;
  const Tensor& weights = *operand.contents;
  const auto depth = static_cast<size_t>(weights.shape()[transposed ? 1 : 0]);
  const auto columns = static_cast<size_t>(weights.shape()[transposed ? 0 : 1]);
  // Panels would make a long, narrow matrix many times larger.
  constexpr size_t kMaxNarrowDepth = 1 << 14;
  if (depth > kMaxNarrowDepth && 2 * columns < kernels::panel_width()) return nullptr;

  static const auto registry = std::make_shared<Registry>();
  const Key key{reinterpret_cast<uintptr_t>(weights.data()), depth, columns, transposed};
  std::unique_lock lock(registry->mutex);
  const auto found = registry->entries.find(key);
  std::shared_ptr<const Packed> packed = found == registry->entries.end() ? nullptr : found->second.lock();
  lock.unlock();
  if (!packed) {
    const kernels::Matrix matrix{weights.data<float>(), transposed ? 1 : columns, transposed ? depth : 1};
    packed =
        std::make_shared<const Packed>(registry, key, weights, kernels::PackedMatrix(matrix, depth, columns));
    const std::scoped_lock relock(registry->mutex);
    registry->entries[key] = packed;
  }
  return {packed, &packed->matrix};
}

}  // namespace kilter::engine
