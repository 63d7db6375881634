#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/shared_library.h"
#include "kilter/tensor.h"

// The parts of LiteRT's C API that are used. They are the same from 2.1.6 to 2.4.
namespace kilter::litert {

constexpr int kCpu = 1;
constexpr int kHostMemory = 1;

struct Layout {
  static Layout of(const Shape& shape);
  Shape shape() const;

  uint32_t rank : 7 = 0;
  uint32_t has_strides : 1 = 0;
  std::array<int32_t, 8> sizes{};
  std::array<uint32_t, 8> strides{};
};

struct TensorType {
  TensorType(DType dtype, const Shape& shape);

  int element = 0;
  Layout layout;
};
static_assert(sizeof(TensorType) == 72);

// The default one leaves out the GPU and NPU accelerators, and so their drivers.
struct EnvironmentOption {
  int tag = 24;                   // which accelerators to register
  alignas(8) int value_type = 2;  // an integer
  int64_t value = kCpu;
};
static_assert(sizeof(EnvironmentOption) == 24);

struct Api {
  // Throws unless it is a version that has these prototypes.
  explicit Api(const Path& path);

  SharedLibrary library;
  std::string version;  // empty if the library is not in its wheel

  int (*create_environment)(int count, const EnvironmentOption*,
                            void**) = library.symbol("LiteRtCreateEnvironment");
  void (*destroy_environment)(void*) = library.symbol("LiteRtDestroyEnvironment");
  int (*load_model)(void* environment, const char* path,
                    void**) = library.symbol("LiteRtCreateModelFromFile");
  void (*destroy_model)(void*) = library.symbol("LiteRtDestroyModel");

  int (*create_options)(void**) = library.symbol("LiteRtCreateOptions");
  void (*destroy_options)(void*) = library.symbol("LiteRtDestroyOptions");
  int (*set_accelerators)(void* options, int) = library.symbol("LiteRtSetOptionsHardwareAccelerators");
  int (*create_settings)(const char* key, void* toml, void (*free_toml)(void*),
                         void**) = library.symbol("LiteRtCreateOpaqueOptions");
  int (*add_settings)(void* options, void* settings) = library.symbol("LiteRtAddOpaqueOptions");

  int (*compile)(void* environment, void* model, void* options,
                 void**) = library.symbol("LiteRtCreateCompiledModel");
  void (*destroy_compiled)(void*) = library.symbol("LiteRtDestroyCompiledModel");
  int (*is_delegated)(void* compiled, bool*) = library.symbol("LiteRtCompiledModelIsFullyAccelerated");
  int (*resize_input)(void* compiled, size_t signature, size_t input, const int32_t* sizes,
                      size_t rank) = library.symbol("LiteRtCompiledModelResizeInputTensorNonStrict");
  int (*output_layouts)(void* compiled, size_t signature, size_t count, Layout*,
                        bool allocate) = library.symbol("LiteRtGetCompiledModelOutputTensorLayouts");
  int (*run)(void* compiled, size_t signature, size_t input_count, void** inputs, size_t output_count,
             void** outputs) = library.symbol("LiteRtRunCompiledModel");

  int (*create_buffer)(void* environment, int memory, const TensorType*, size_t bytes,
                       void**) = library.symbol("LiteRtCreateManagedTensorBuffer");
  int (*buffer_address)(void* buffer, void**) = library.symbol("LiteRtGetTensorBufferHostMemory");
  void (*destroy_buffer)(void*) = library.symbol("LiteRtDestroyTensorBuffer");
};

// Makes a call that returns a status. LiteRT gives its reasons only in its log, so that is taken in
// meanwhile, and quoted in the Error: "LiteRT cannot ACTION: ...".
void attempt(std::string_view action, const std::function<int()>& call);

}  // namespace kilter::litert
