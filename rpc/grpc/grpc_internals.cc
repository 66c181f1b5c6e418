#include <grpc/grpc.h>
#include <grpc/support/sync.h>

extern "C" {
#include "rpc/grpc/grpc_internals.h"
}

// From src/core/ext/transport/inproc/inproc_transport.h and src/core/lib/iomgr/socket_mutator.h.
grpc_channel *grpc_inproc_channel_create(grpc_server *server, const grpc_channel_args *arguments, void *reserved);
grpc_arg grpc_socket_mutator_to_arg(grpc_socket_mutator *mutator);

namespace grpc_core {

// From src/core/lib/iomgr/tcp_server.h.
class TcpServerFdHandler {
 public:
  virtual ~TcpServerFdHandler() = default;
  virtual void Handle(int listener, int socket, grpc_byte_buffer *already_read) = 0;
};

}  // namespace grpc_core

grpc_channel *tr_grpc_connect_in_process(grpc_server *server, const grpc_channel_args *arguments) {
  return grpc_inproc_channel_create(server, arguments, nullptr);
}

// Checking the object's type would need the sanitizer's C++ runtime, which a C program does not link.
__attribute__((no_sanitize("vptr"))) void tr_grpc_hand_over_socket(tr_grpc_socket_handler_t *handler, int socket) {
  reinterpret_cast<grpc_core::TcpServerFdHandler *>(handler)->Handle(-1, socket, nullptr);
}

grpc_arg tr_grpc_mutator_setting(grpc_socket_mutator *mutator) { return grpc_socket_mutator_to_arg(mutator); }
