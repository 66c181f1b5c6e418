#include "io/checkpoint/encoder.h"

#include "base/alloc.h"
#include "io/checkpoint/listing.h"
#include "io/checkpoint/payload.h"
#include "proto/wire.h"
#include "tensor/proto.h"

enum {
  MAX_GATHERED_SPAN = TR_ENCODER_SLACK,  // Longer spans are passed on from where they lie.
  MAX_GATHERED_SIZE = 4 << 20,
  FILE_PIECE_SIZE = 8 << 20,
};

typedef struct {
  tr_bundle_entry_t *entry;
  int64_t count;
  tr_element_source_t *source;  // Optional.
  tr_tensor_t elements;         // All of them, or the piece that `source` gave last.
} queued_t;

struct tr_encoder {
  tr_catalog_t catalog;
  tr_buf_t queue;  // Holds queued_t.
  size_t taken_count;

  queued_t current;       // Zeroed between tensors.
  int64_t piece_start;    // The position of `current.elements` in the tensor.
  int64_t position;       // The next element.
  bool is_at_lengths;     // The strings' lengths are being encoded, and their bytes are yet to come.
  bool is_checksum_next;  // A checksum follows `span`.
  tr_arena_t variant;     // Holds the encoding of the variant that `span` lies in.
  tr_str_t span;          // Bytes of the tensor that are yet to be passed on.
  uint32_t crc;

  tr_buf_t gathered;  // Short spans, lengths and checksums that make up the next piece.
  int64_t size;       // Of the data file so far, with `gathered`.
};

tr_encoder_t *tr_encoder_create(void) {
  tr_encoder_t *encoder = TR_NEW(tr_encoder_t);
  if (encoder) encoder->catalog.shard_count = 1;
  return encoder;
}

static size_t queue_size(const tr_encoder_t *encoder) { return encoder->queue.size / sizeof(queued_t); }

static void deinit_queued(queued_t *queued) {
  tr_tensor_release(&queued->elements);
  tr_release((tr_object_t *)queued->source);
  *queued = (queued_t){0};
}

void tr_encoder_destroy(tr_encoder_t *encoder) {
  if (!encoder) return;
  for (size_t i = encoder->taken_count; i < queue_size(encoder); i++)
    deinit_queued((queued_t *)encoder->queue.data + i);
  deinit_queued(&encoder->current);
  tr_catalog_deinit(&encoder->catalog);
  tr_arena_deinit(&encoder->variant);
  tr_buf_deinit(&encoder->queue);
  tr_buf_deinit(&encoder->gathered);
  tr_free(encoder);
}

typedef struct {
  tr_encoder_t *encoder;
  tr_str_t name;
  tr_str_t slice;
  tr_dtype_t dtype;
  tr_shape_t shape;
  tr_bundle_entry_t *entry;  // The result.
} listing_t;

static tr_status_t add_entry(void *context) {
  listing_t *listing = context;
  TR_REQUIRE(listing->dtype != TR_RESOURCE, "a resource handle cannot be saved");
  listing->entry = tr_catalog_new_entry(&listing->encoder->catalog, listing->dtype, listing->shape);
  return tr_catalog_list(&listing->encoder->catalog, listing->name, listing->slice, listing->entry);
}

static tr_status_t enqueue(listing_t listing, queued_t **out_queued) {
  tr_encoder_t *encoder = listing.encoder;
  TR_TRY(tr_arena_guard(&encoder->catalog.arena, add_entry, &listing));
  if (encoder->taken_count == queue_size(encoder)) encoder->queue.size = encoder->taken_count = 0;
  if (!(*out_queued = tr_buf_extend(&encoder->queue, sizeof(queued_t)))) return tr_out_of_memory();
  **out_queued = (queued_t){.entry = listing.entry, .count = tr_shape_product(listing.shape, 0, listing.shape.rank)};
  return TR_OK;
}

tr_status_t tr_encoder_add(tr_encoder_t *encoder, const tr_bundle_item_t *item) {
  queued_t *queued;
  TR_TRY(
      enqueue((listing_t){encoder, item->name, item->slice, item->tensor->dtype, tr_tensor_shape(item->tensor), NULL},
              &queued));
  tr_tensor_share(item->tensor, &queued->elements);
  return TR_OK;
}

tr_status_t tr_encoder_add_source(tr_encoder_t *encoder, tr_str_t name, tr_element_source_t *source) {
  queued_t *queued;
  TR_TRY(enqueue((listing_t){encoder, name, source->slice, .dtype = source->dtype, .shape = source->shape}, &queued));
  queued->source = (tr_element_source_t *)tr_retain(&source->object);
  return TR_OK;
}

static void gather_length(tr_encoder_t *encoder, tr_dtype_t dtype, uint64_t length) {
  tr_wire_write_varint(&encoder->gathered, length);
  encoder->crc = tr_payload_checksum_length(encoder->crc, dtype, length);
  encoder->size += (int64_t)tr_varint_size(length);
}

// Counts the first `size` bytes of the span as passed on, and returns them.
static tr_str_t take_from_span(tr_encoder_t *encoder, size_t size) {
  tr_str_t bytes = {encoder->span.data, size};
  encoder->span = (tr_str_t){bytes.data + size, encoder->span.size - size};
  encoder->crc = tr_crc_extend(encoder->crc, bytes.data, size);
  encoder->size += (int64_t)size;
  return bytes;
}

static void gather_checksum(tr_encoder_t *encoder) {
  uint32_t masked = tr_crc_mask(encoder->crc);
  tr_buf_append(&encoder->gathered, &masked, sizeof masked);
  encoder->crc = tr_crc_extend(encoder->crc, &masked, sizeof masked);
  encoder->size += (int64_t)sizeof masked;
  encoder->is_checksum_next = false;
}

static void begin_tensor(tr_encoder_t *encoder) {
  encoder->current = ((queued_t *)encoder->queue.data)[encoder->taken_count++];
  encoder->current.entry->offset = encoder->size;
  encoder->is_at_lengths = (tr_dtype_t)encoder->current.entry->dtype == TR_STRING;
  encoder->piece_start = encoder->position = 0;
  encoder->crc = 0;
}

static void end_tensor(tr_encoder_t *encoder) {
  tr_bundle_entry_t *entry = encoder->current.entry;
  entry->size = encoder->size - entry->offset;
  entry->crc32c = tr_crc_mask(encoder->crc);
  deinit_queued(&encoder->current);
}

static tr_status_t begin_variant(tr_encoder_t *encoder, int64_t index) {
  TR_AUTO_TENSOR element = {0};
  TR_TRY(tr_tensor_view(&encoder->current.elements, index, TR_SCALAR, &element));
  tr_arena_deinit(&encoder->variant);
  encoder->variant = (tr_arena_t){0};
  TR_TRY(tr_tensor_encode_content(&element, &encoder->variant, &encoder->span));
  uint64_t length = 0;
  tr_wire_read_varint(&encoder->span, &length);
  gather_length(encoder, TR_VARIANT, length);
  encoder->is_checksum_next = true;
  return TR_OK;
}

static tr_status_t begin_element(tr_encoder_t *encoder) {
  queued_t *current = &encoder->current;
  tr_tensor_t *elements = &current->elements;
  if (current->source && (!encoder->position || encoder->position == encoder->piece_start + elements->count)) {
    tr_tensor_release(elements);
    encoder->piece_start = encoder->position;
    TR_TRY(current->source->read(current->source, encoder->position, elements));
  }
  int64_t index = encoder->position++ - encoder->piece_start;
  if (elements->dtype == TR_VARIANT) return begin_variant(encoder, index);
  if (encoder->is_at_lengths) {
    gather_length(encoder, TR_STRING, tr_tensor_string(elements, index).size);
  } else if (elements->dtype == TR_STRING) {
    encoder->span = tr_tensor_string(elements, index);
  } else {
    encoder->span = (tr_str_t){tr_tensor_data(elements), tr_tensor_bytes(elements)};
    encoder->position = encoder->piece_start + elements->count;
  }
  return TR_OK;
}

// Moves on from a span that is used up. The queue is not empty.
static tr_status_t advance(tr_encoder_t *encoder) {
  if (!encoder->current.entry) {
    begin_tensor(encoder);
  } else if (encoder->is_checksum_next) {
    gather_checksum(encoder);
  } else if (encoder->position < encoder->current.count) {
    return begin_element(encoder);
  } else if (encoder->is_at_lengths) {
    gather_checksum(encoder);
    encoder->is_at_lengths = false;
    encoder->position = 0;
  } else {
    end_tensor(encoder);
  }
  return TR_OK;
}

static bool is_empty(const tr_encoder_t *encoder) {
  return !encoder->current.entry && encoder->taken_count == queue_size(encoder);
}

tr_status_t tr_encoder_next(tr_encoder_t *encoder, size_t size, tr_str_t *out_bytes) {
  tr_buf_t *gathered = &encoder->gathered;
  gathered->size = 0;
  while (!is_empty(encoder) && !gathered->failed && gathered->size < TR_MIN(size, (size_t)MAX_GATHERED_SIZE)) {
    if (!encoder->span.size) {
      TR_TRY(advance(encoder));
    } else if (encoder->span.size <= MAX_GATHERED_SPAN) {
      tr_str_t bytes = take_from_span(encoder, encoder->span.size);
      tr_buf_append(gathered, bytes.data, bytes.size);
    } else if (gathered->size) {
      break;
    } else {
      *out_bytes = take_from_span(encoder, TR_MIN(encoder->span.size, size));
      return TR_OK;
    }
  }
  *out_bytes = tr_buf_str(gathered);
  return tr_buf_status(gathered);
}

tr_status_t tr_encoder_drain(tr_encoder_t *encoder, const tr_files_t *files, tr_temp_file_t *file) {
  while (!is_empty(encoder)) {
    tr_str_t bytes;
    TR_TRY(tr_encoder_next(encoder, FILE_PIECE_SIZE, &bytes));
    TR_TRY(tr_temp_file_append(files, file, bytes));
  }
  return TR_OK;
}

tr_catalog_t *tr_encoder_catalog(tr_encoder_t *encoder) { return &encoder->catalog; }

tr_status_t tr_encoder_index(tr_encoder_t *encoder, tr_buf_t *out_index) {
  return tr_catalog_encode(&encoder->catalog, out_index);
}
