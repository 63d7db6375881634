#include "runtimes/worker/adapter.h"

// Apart from the engine, whose protobuf and ONNX must not meet another runtime's own copies.
int main() {
  return kilter::serve_runtimes({kilter::kOrtAdapter, kilter::kLiteRtAdapter, kilter::kTractAdapter,
                                 kilter::kOpenVinoAdapter, kilter::kLightGbmAdapter, kilter::kXgboostAdapter,
                                 kilter::kPythonAdapter});
}
