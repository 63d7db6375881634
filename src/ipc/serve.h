#pragma once

#include <functional>

#include "ipc/message.h"

namespace kilter::ipc {

// The whole of a worker's main(): answers each request with `handle` until the parent is done, and
// returns the exit status. An exception becomes an error reply. A worker is ended by a signal, so it
// must finish any file before it replies.
int serve(const std::function<Message(Message& request)>& handle);

}  // namespace kilter::ipc
