#include "tests/fuzz/cluster.h"

#include <stdlib.h>

#include "proto/master.pb-c.h"
#include "proto/wire.h"
#include "server/server.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"

static tr_server_t *ps, *worker;
static tr_channel_t *channel;

static tr_server_t *start_server(const char *address, const char *task) {
  tr_server_t *server;
  tr_server_options_t options = {"127.0.0.1:0", .device = fuzz_device_options(), .orphan_timeout = TR_SECOND};
  fuzz_require(tr_server_create(&options, &server));
  fuzz_add_address(address, tr_server_port(server));
  fuzz_require(tr_server_start(server, FUZZ_CLUSTER_SPEC, task));
  return server;
}

// The servers must be able to stop whatever state the inputs have left, and must free that state.
static void stop(void) {
  tr_channel_destroy(channel);
  tr_server_destroy(worker);
  tr_server_destroy(ps);
}

void fuzz_cluster_start(void) {
  if (channel) return;
  ps = start_server(FUZZ_PS, "ps:0");
  worker = start_server(FUZZ_WORKER, "worker:0");
  fuzz_require(tr_channel_create(FUZZ_WORKER, &channel));
  atexit(stop);
}

// protobuf-c writes the value of an unknown field as it is, so one can carry arbitrary bytes.
tr_status_t fuzz_call(const char *path, tr_str_t request, int64_t timeout,
                      const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response) {
  enum { UNUSED_NUMBER = 2000 };
  TR_AUTO_BUF value = {0};
  tr_wire_write_varint(&value, 0);
  tr_buf_append(&value, request.data, request.size);
  Tensorflow__ResetResponse carrier = TENSORFLOW__RESET_RESPONSE__INIT;
  carrier.base.n_unknown_fields = 1;
  carrier.base.unknown_fields =
      &(ProtobufCMessageUnknownField){UNUSED_NUMBER, PROTOBUF_C_WIRE_TYPE_VARINT, value.size, (uint8_t *)value.data};
  void *ignored;
  fuzz_cluster_start();
  return tr_channel_call(channel, path, &carrier, tr_now() + timeout,
                         out_response ? response_type : carrier.base.descriptor, arena,
                         out_response ? out_response : (void *)&ignored);
}
