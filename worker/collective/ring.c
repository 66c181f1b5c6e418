#include "worker/collective/ring.h"

enum {
  MIN_CHUNK_BYTES = 16 << 10,
  MAX_CHUNK_BYTES = 128 << 10,  // Larger chunks in transit no longer fit the caches.
  WINDOW = 4,                   // A member has this many chunks of its own under way.
};

static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

tr_status_t tr_ring_init(tr_ring_t *ring, tr_memory_t *memory, const tr_collective_t *collective, tr_tensor_t *value) {
  *ring = (tr_ring_t){.kind = collective->kind, .reducer = collective->reducer, .size = collective->group_size};
  tr_tensor_t *input = &ring->input;
  tr_tensor_move(value, input);
  bool gathers = ring->kind == TR_ALL_GATHER;
  int64_t share = divide_up((int64_t)tr_tensor_bytes(input), gathers ? 1 : ring->size);
  int64_t chunk_bytes = TR_MIN(TR_MAX(share, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES);
  ring->chunk_length =
      divide_up(chunk_bytes, TR_BUFFER_ALIGNMENT) * TR_BUFFER_ALIGNMENT / (int64_t)tr_dtype_size(input->dtype);
  ring->chunk_count = divide_up(input->count, ring->chunk_length);
  if (gathers) {
    int64_t dims[TR_MAX_RANK];
    memcpy(dims, tr_tensor_dims(input), (size_t)input->rank * sizeof *dims);
    TR_REQUIRE(!__builtin_mul_overflow(dims[0], ring->size, &dims[0]), "the result would be too large");
    TR_TRY(tr_tensor_create(memory, input->dtype, (tr_shape_t){input->rank, dims}, &ring->output));
    ring->chunk_count *= ring->size;
  } else if (ring->kind == TR_ALL_REDUCE && !tr_tensor_is_writable(input)) {
    TR_TRY(tr_tensor_create(memory, input->dtype, tr_tensor_shape(input), &ring->output));
  } else {
    tr_tensor_share(input, &ring->output);
  }
  return TR_OK;
}

void tr_ring_deinit(tr_ring_t *ring) {
  tr_tensor_release(&ring->input);
  tr_tensor_release(&ring->output);
}

// Where a chunk lies in the input and in the output.
typedef struct {
  int64_t index;
  int32_t distance;  // The hops from the member that starts the chunk to this one.
  int64_t in_input;
  int64_t in_output;
  int64_t length;
} span_t;

static span_t locate(const tr_ring_t *ring, int64_t index) {
  bool gathers = ring->kind == TR_ALL_GATHER;
  int64_t origin = gathers || ring->kind == TR_ALL_REDUCE ? index % ring->size : ring->root;
  int64_t first = (gathers ? index / ring->size : index) * ring->chunk_length;
  return (span_t){.index = index,
                  .distance = (int32_t)((ring->rank - origin + ring->size) % ring->size),
                  .in_input = first,
                  .in_output = gathers ? origin * ring->input.count + first : first,
                  .length = TR_MIN(ring->chunk_length, ring->input.count - first)};
}

static int64_t last_hop(const tr_ring_t *ring) {
  return (int64_t)(ring->size - 1) * (ring->kind == TR_ALL_REDUCE ? 2 : 1);
}

// Whether a chunk that has made so many hops still lacks this member's values.
static bool is_partial(const tr_ring_t *ring, int64_t hop) { return ring->kind == TR_ALL_REDUCE && hop < ring->size; }

int64_t tr_ring_open(tr_ring_t *ring, int32_t rank, int32_t root, tr_peer_t *next, uint64_t next_id) {
  ring->rank = rank;
  ring->root = root;
  ring->next = next;
  ring->next_id = next_id;
  int64_t handled = ring->chunk_count;
  for (int64_t i = 0; i < ring->chunk_count; i++) handled += locate(ring, i).distance + ring->size <= last_hop(ring);
  return handled;
}

// Consumes `elements`.
static tr_status_t pass_on(const tr_ring_t *ring, span_t span, int64_t hop, tr_tensor_t *elements) {
  tr_packet_t packet = {.kind = TR_PACKET_RING_CHUNK,
                        .id = ring->next_id,
                        .fields = TR_MAKE_FIELDS(ring_chunk, (uint64_t)span.index, (uint64_t)hop + 1)};
  tr_tensor_move(elements, &packet.payload);
  return ring->next->send(ring->next, &packet);
}

static tr_status_t pass_on_output(const tr_ring_t *ring, span_t span, int64_t hop) {
  if (hop == last_hop(ring)) return TR_OK;
  tr_tensor_t view;
  TR_TRY(tr_tensor_view(&ring->output, span.in_output, TR_SHAPE(span.length), &view));
  return pass_on(ring, span, hop, &view);
}

static void store(const tr_ring_t *ring, span_t span, const void *elements) {
  void *place = tr_tensor_element(&ring->output, span.in_output);
  if (place != elements) memcpy(place, elements, (size_t)span.length * tr_dtype_size(ring->output.dtype));
}

static tr_status_t start_chunk(const tr_ring_t *ring, int64_t index, int64_t *handled) {
  if (index >= ring->chunk_count) return TR_OK;
  ++*handled;
  span_t span = locate(ring, index);
  tr_tensor_t view;
  TR_TRY(tr_tensor_view(&ring->input, span.in_input, TR_SHAPE(span.length), &view));
  if (ring->kind == TR_ALL_GATHER) store(ring, span, tr_tensor_data(&view));
  return pass_on(ring, span, 0, &view);
}

// A broadcast needs no window, since its chunks arrive in the outputs and are passed on from there.
tr_status_t tr_ring_start(const tr_ring_t *ring, int64_t *handled) {
  if (ring->kind == TR_BROADCAST_SEND) {
    for (int64_t i = 0; i < ring->chunk_count; i++) TR_TRY(start_chunk(ring, i, handled));
  } else if (ring->kind != TR_BROADCAST_RECEIVE) {
    for (int64_t round = 0; round < WINDOW; round++)
      TR_TRY(start_chunk(ring, round * ring->size + ring->rank, handled));
  }
  return TR_OK;
}

static bool is_expected(const tr_ring_t *ring, const tr_packet_t *chunk, tr_dtype_t dtype, int64_t count,
                        span_t *out_span) {
  if (TR_FIELDS(ring_chunk, chunk)->index >= (uint64_t)ring->chunk_count) return false;
  *out_span = locate(ring, (int64_t)TR_FIELDS(ring_chunk, chunk)->index);
  uint64_t hop = TR_FIELDS(ring_chunk, chunk)->hop;
  return hop > 0 && hop <= (uint64_t)last_hop(ring) && (int64_t)hop % ring->size == out_span->distance &&
         dtype == ring->output.dtype && count == out_span->length;
}

bool tr_ring_place(const tr_ring_t *ring, tr_packet_t *chunk, tr_dtype_t dtype, int64_t count) {
  span_t span;
  if (!is_expected(ring, chunk, dtype, count, &span) || is_partial(ring, (int64_t)TR_FIELDS(ring_chunk, chunk)->hop))
    return false;
  chunk->failure = tr_tensor_view(&ring->output, span.in_output, TR_SHAPE(count), &chunk->payload);
  return true;
}

static tr_status_t contribute(const tr_ring_t *ring, span_t span, int64_t hop, tr_tensor_t *partial) {
  const tr_reducer_t *reducer = ring->reducer;
  bool is_last = hop == ring->size - 1;
  void *out = is_last ? tr_tensor_element(&ring->output, span.in_output) : tr_tensor_data(partial);
  reducer->combine(reducer, out, tr_tensor_data(partial), tr_tensor_element(&ring->input, span.in_input), span.length);
  if (!is_last) return pass_on(ring, span, hop, partial);
  if (reducer->divides) reducer->divide(reducer, out, span.length, ring->size);
  return pass_on_output(ring, span, hop);
}

tr_status_t tr_ring_receive(const tr_ring_t *ring, tr_packet_t *chunk, int64_t *handled) {
  TR_TRY(tr_status_clone(chunk->failure));
  span_t span;
  if (!is_expected(ring, chunk, chunk->payload.dtype, chunk->payload.count, &span))
    return tr_error(TR_INTERNAL, "the previous member has sent a chunk that does not fit");
  ++*handled;
  int64_t hop = (int64_t)TR_FIELDS(ring_chunk, chunk)->hop;
  if (is_partial(ring, hop)) return contribute(ring, span, hop, &chunk->payload);
  store(ring, span, tr_tensor_data(&chunk->payload));
  TR_TRY(pass_on_output(ring, span, hop));
  bool frees_window = ring->kind == TR_ALL_REDUCE ? span.distance == 0 : ring->kind == TR_ALL_GATHER && hop == 1;
  return frees_window ? start_chunk(ring, (span.index / ring->size + WINDOW) * ring->size + ring->rank, handled)
                      : TR_OK;
}
