#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "base/file.h"
#include "ipc/message.h"

namespace kilter::ipc {

// Where a worker finds its end of the socket.
inline constexpr int kWorkerSocket = 3;

// One end of a socket that carries messages. Large tensors go beside it, in shared memory that has
// no name and so cannot be left behind.
class Channel {
 public:
  // Returns once the socket is ready for these poll() events, or throws.
  using Wait = std::function<void(short events)>;

  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }

  // False, or nothing, when the other end has closed. `is_error` marks a reply that holds only the
  // text of an error.
  struct Received {
    Message message;
    bool is_error = false;
  };
  bool send(const Message& message, bool is_error, const Wait& wait);
  std::optional<Received> receive(const Wait& wait);

 private:
  bool send_bytes(std::string_view bytes, int attachment, const Wait& wait);
  bool receive_bytes(void* bytes, size_t count, Descriptor& attachment, const Wait& wait);

  Descriptor socket_;
};

}  // namespace kilter::ipc
