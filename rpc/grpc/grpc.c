#include "rpc/grpc/grpc.h"

#include <assert.h>
#include <grpc/support/log.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "rpc/grpc/abseil.h"

void tr_grpc_start_batch(grpc_call *call, const grpc_op *ops, size_t count, void *tag) {
  grpc_call_error error = grpc_call_start_batch(call, ops, count, tag, NULL);
  assert(error == GRPC_CALL_OK);
  (void)error;
}

#ifdef __SANITIZE_ADDRESS__
// c-ares 1.18, which gRPC resolves names with, leaks a copy of the name when that is "localhost".
const char *__lsan_default_suppressions(void) { return "leak:libcares.so"; }
const char *__lsan_default_options(void) { return "print_suppressions=0"; }
#endif

#ifdef __SANITIZE_THREAD__
// gRPC may finish shutting down in the background, so a process can end before gRPC has joined its own threads.
const char *__tsan_default_suppressions(void) { return "thread:grpc_core::Thread::Thread"; }
#endif

static void drop_log_entry(TR_UNUSED gpr_log_func_args *entry) {}

void tr_grpc_init(void) {
  if (!getenv("GRPC_VERBOSITY")) gpr_set_log_function(drop_log_entry);
  tr_abseil_skip_deadlock_checks();
  grpc_init();
}

size_t tr_grpc_settings(grpc_arg out_settings[TR_MAX_GRPC_SETTINGS]) {
  static const grpc_arg settings[] = {
      TR_GRPC_SETTING(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
      TR_GRPC_SETTING(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
      TR_GRPC_SETTING(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),  // A new channel must not inherit an old one's back-off.
      // A client's channel outlives its server, which may come back at another address.
      TR_GRPC_SETTING(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000),
      TR_GRPC_SETTING(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000),
      TR_GRPC_SETTING(GRPC_ARG_ENABLE_RETRIES, 0),
      TR_GRPC_SETTING(GRPC_ARG_ENABLE_CHANNELZ, 0),
      TR_GRPC_SETTING(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
      // Leave out the filters that cost something for each message and are not needed.
      TR_GRPC_SETTING(GRPC_ARG_MINIMAL_STACK, 1),
      TR_GRPC_SETTING(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1),
      TR_GRPC_SETTING(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0),  // gRPC would inflate without a limit.
      // TensorFlow's client sends many HTTP/2 pings, and by default gRPC would close its connection for that.
      TR_GRPC_SETTING(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),
  };
  static_assert(TR_COUNT_OF(settings) + 8 <= TR_MAX_GRPC_SETTINGS, "there is no room");
  memcpy(out_settings, settings, sizeof settings);
  return TR_COUNT_OF(settings);
}

gpr_timespec tr_grpc_deadline(int64_t deadline) {
  if (deadline == TR_NEVER) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(deadline - tr_now(), GPR_TIMESPAN));
}

int64_t tr_deadline_of_grpc(gpr_timespec deadline) {
  gpr_timespec left = gpr_convert_clock_type(deadline, GPR_TIMESPAN);
  int64_t whole_seconds = tr_deadline_after(left.tv_sec, TR_SECOND);
  return whole_seconds > TR_NEVER - TR_SECOND ? TR_NEVER : whole_seconds + left.tv_nsec;
}

tr_str_t tr_str_of_slice(const grpc_slice *slice) {
  return (tr_str_t){(const char *)GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice)};
}

tr_status_t tr_status_of_grpc(grpc_status_code code, const grpc_slice *details) {
  return code == GRPC_STATUS_OK ? TR_OK : tr_error((tr_code_t)code, "%.*s", TR_STR_ARGS(tr_str_of_slice(details)));
}

static void release_owner(void *owner) {
  TR_ANNOUNCE_RECEIVED(owner);
  tr_release(owner);
}

static void free_bytes(void *bytes) {
  TR_ANNOUNCE_RECEIVED(bytes);
  tr_free(bytes);
}

grpc_byte_buffer *tr_grpc_message(tr_rope_t *rope) {
  if (tr_rope_has_failed(rope)) {
    tr_rope_deinit(rope);
    return NULL;
  }
  grpc_byte_buffer *message = grpc_raw_byte_buffer_create(NULL, 0);
  grpc_slice_buffer *slices = &message->data.raw.slice_buffer;
  grpc_slice own = grpc_slice_new(rope->own.data, rope->own.size, free_bytes);
  const tr_splice_t *splices = (const tr_splice_t *)rope->splices.data;
  size_t offset = 0;
  for (size_t i = 0; i < rope->splices.size / sizeof *splices; offset = splices[i++].offset) {
    if (splices[i].offset > offset) grpc_slice_buffer_add(slices, grpc_slice_sub(own, offset, splices[i].offset));
    tr_str_t bytes = splices[i].bytes;
    TR_ANNOUNCE_SENT(splices[i].owner);
    grpc_slice_buffer_add(
        slices, grpc_slice_new_with_user_data((void *)bytes.data, bytes.size, release_owner, splices[i].owner));
  }
  if (rope->own.size > offset) grpc_slice_buffer_add(slices, grpc_slice_sub(own, offset, rope->own.size));
  TR_ANNOUNCE_SENT(rope->own.data);
  // Within one process, the reader gets these same slices and not a copy.
  for (size_t i = 0; i < slices->count; i++) TR_ANNOUNCE_SENT(GRPC_SLICE_START_PTR(slices->slices[i]));
  grpc_slice_unref(own);
  tr_buf_deinit(&rope->splices);
  *rope = (tr_rope_t){0};
  return message;
}

static tr_status_t inflate_slices(z_stream *stream, const grpc_slice_buffer *slices, tr_buf_t *out_bytes) {
  enum { CHUNK_SIZE = 64 << 10 };
  int result = Z_OK;
  for (size_t next = 0; result == Z_OK;) {
    for (; !stream->avail_in && next < slices->count; next++) {
      stream->next_in = GRPC_SLICE_START_PTR(slices->slices[next]);
      stream->avail_in = (uInt)GRPC_SLICE_LENGTH(slices->slices[next]);
    }
    stream->next_out = out_bytes->size < INT32_MAX ? tr_buf_extend(out_bytes, CHUNK_SIZE) : NULL;
    if (!stream->next_out) {
      return tr_error(TR_RESOURCE_EXHAUSTED,
                      "a compressed message inflates to over %zu bytes, for which there is no room", out_bytes->size);
    }
    stream->avail_out = CHUNK_SIZE;
    result = inflate(stream, Z_NO_FLUSH);
    out_bytes->size -= stream->avail_out;
  }
  return result == Z_STREAM_END ? TR_OK : tr_invalid("a compressed message is damaged");
}

static tr_status_t read_compressed(const grpc_slice_buffer *slices, tr_buf_t *storage, tr_reader_t *out_reader) {
  enum { ZLIB_OR_GZIP = MAX_WBITS + 32 };
  z_stream stream = {0};
  if (inflateInit2(&stream, ZLIB_OR_GZIP) != Z_OK) return tr_out_of_memory();
  tr_status_t status = inflate_slices(&stream, slices, storage);
  inflateEnd(&stream);
  *out_reader = (tr_reader_t){tr_buf_str(storage), NULL, storage->size};
  return status;
}

tr_status_t tr_grpc_reader(const grpc_byte_buffer *message, tr_buf_t *pieces, tr_reader_t *out_reader) {
  *out_reader = (tr_reader_t){.current = {"", 0}};
  const grpc_slice_buffer *slices = message ? &message->data.raw.slice_buffer : NULL;
  if (!slices || !slices->count) return TR_OK;
  for (size_t i = 0; i < slices->count; i++) TR_ANNOUNCE_RECEIVED((void *)GRPC_SLICE_START_PTR(slices->slices[i]));
  pieces->size = 0;
  if (message->data.raw.compression != GRPC_COMPRESS_NONE) return read_compressed(slices, pieces, out_reader);
  tr_str_t *later = slices->count > 1 ? tr_buf_extend(pieces, (slices->count - 1) * sizeof(tr_str_t)) : NULL;
  if (slices->count > 1 && !later) return tr_out_of_memory();
  for (size_t i = 1; i < slices->count; i++) later[i - 1] = tr_str_of_slice(&slices->slices[i]);
  *out_reader = (tr_reader_t){tr_str_of_slice(&slices->slices[0]), later, slices->length};
  return TR_OK;
}
