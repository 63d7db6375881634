#include "runtimes/worker/adapter.h"

int main() { return kilter::serve_runtimes({kilter::kNativeAdapter}); }
