#include "io/checkpoint/payload.h"

#include "proto/wire.h"
#include "tensor/proto.h"
#include "tensor/strings.h"

enum {
  CHUNK_SIZE = 1 << 20,  // Checksummed while it is still in the cache.
  AHEAD_SIZE = 64 << 10,
};

static tr_status_t damaged(const tr_file_t *file, const char *problem) {
  return tr_error(TR_DATA_LOSS, "'%s' is damaged: %s", file->path, problem);
}

static tr_dtype_t dtype_of(const tr_payload_t *payload) { return (tr_dtype_t)payload->entry->dtype; }

static uint64_t bytes_left(const tr_payload_t *payload) {
  return (uint64_t)payload->entry->offset + (uint64_t)payload->entry->size - payload->offset;
}

static tr_status_t check_fits(const tr_payload_t *payload, uint64_t size) {
  return size <= bytes_left(payload) ? TR_OK : damaged(payload->file, "an element is longer than its tensor");
}

// Gives the next `size` bytes, which are few and lie within the tensor, without moving on.
static tr_status_t peek(tr_payload_t *payload, size_t size, tr_str_t *out_bytes) {
  tr_read_ahead_t *ahead = payload->ahead;
  uint64_t offset = payload->offset;
  if (offset < ahead->offset || offset + size > ahead->offset + ahead->bytes.size) {
    uint64_t available = ahead == &payload->own_ahead ? bytes_left(payload) : payload->file->size - offset;
    size_t count = TR_MIN(available, (uint64_t)AHEAD_SIZE);
    ahead->offset = offset;
    ahead->bytes.size = 0;
    if (!tr_buf_extend(&ahead->bytes, count)) return tr_out_of_memory();
    tr_status_t status = tr_file_read(payload->files, payload->file, offset, ahead->bytes.data, count);
    if (status) ahead->bytes.size = 0;
    TR_TRY(status);
  }
  *out_bytes = (tr_str_t){tr_buf_str(&ahead->bytes).data + (offset - ahead->offset), size};
  return TR_OK;
}

static tr_status_t take_bytes(tr_payload_t *payload, void *out_bytes, uint64_t size) {
  TR_TRY(check_fits(payload, size));
  for (uint64_t done = 0; done < size; done += CHUNK_SIZE) {
    char *chunk = (char *)out_bytes + done;
    size_t count = TR_MIN(size - done, (uint64_t)CHUNK_SIZE);
    if (count > AHEAD_SIZE / 8) {
      TR_TRY(tr_file_read(payload->files, payload->file, payload->offset, chunk, count));
    } else {
      tr_str_t bytes;
      TR_TRY(peek(payload, count, &bytes));
      memcpy(chunk, bytes.data, count);
    }
    payload->crc = tr_crc_extend(payload->crc, chunk, count);
    payload->offset += count;
  }
  return TR_OK;
}

static tr_status_t take_length(tr_payload_t *payload, uint64_t *out_length) {
  size_t size = TR_MIN(bytes_left(payload), (uint64_t)TR_MAX_VARINT_SIZE);
  tr_str_t bytes = {0};
  if (size) TR_TRY(peek(payload, size, &bytes));
  if (!tr_wire_read_varint(&bytes, out_length)) return damaged(payload->file, "a length is malformed");
  payload->offset += size - bytes.size;
  payload->crc = tr_payload_checksum_length(payload->crc, dtype_of(payload), *out_length);
  return check_fits(payload, *out_length);
}

static tr_status_t check_checksum(const tr_payload_t *payload, uint32_t crc, uint32_t stored) {
  return tr_crc_mask(crc) == stored ? TR_OK : damaged(payload->file, "a checksum does not match");
}

static tr_status_t take_checksum(tr_payload_t *payload) {
  uint32_t crc = payload->crc;
  uint32_t stored = 0;
  TR_TRY(take_bytes(payload, &stored, sizeof stored));
  return check_checksum(payload, crc, stored);
}

static tr_status_t take_lengths(tr_payload_t *payload) {
  TR_TRY(tr_memory_check_room(payload->files->memory, (size_t)payload->elements_left));
  for (int64_t i = 0; i < payload->elements_left; i++) {
    uint64_t length = 0;
    TR_TRY(take_length(payload, &length));
    tr_wire_write_varint(&payload->lengths, length);
  }
  TR_TRY(tr_buf_status(&payload->lengths));
  payload->lengths_left = tr_buf_str(&payload->lengths);
  return take_checksum(payload);
}

tr_status_t tr_payload_check_size(const tr_file_t *file, const tr_bundle_entry_t *entry, tr_shape_t shape) {
  if ((uint64_t)entry->offset > file->size || (uint64_t)entry->size > file->size - (uint64_t)entry->offset)
    return damaged(file, "it is cut short");
  int64_t count = tr_shape_product(shape, 0, shape.rank);
  tr_dtype_t dtype = (tr_dtype_t)entry->dtype;
  if (count > entry->size || (!tr_dtype_in(dtype, TR_OBJECTS) && count * (int64_t)tr_dtype_size(dtype) != entry->size))
    return damaged(file, "the tensor's size does not suit its shape");
  return TR_OK;
}

tr_status_t tr_payload_open(const tr_files_t *files, const tr_file_t *file, tr_read_ahead_t *ahead,
                            const tr_bundle_entry_t *entry, tr_shape_t shape, tr_payload_t *out_payload) {
  int64_t count = tr_shape_product(shape, 0, shape.rank);
  *out_payload = (tr_payload_t){files,
                                file,
                                entry,
                                ahead ? ahead : &out_payload->own_ahead,
                                .offset = (uint64_t)entry->offset,
                                .elements_left = count};
  tr_dtype_t dtype = dtype_of(out_payload);
  TR_REQUIRE(dtype != TR_RESOURCE, "a resource handle cannot be restored");
  TR_TRY(tr_payload_check_size(file, entry, shape));
  return dtype == TR_STRING ? take_lengths(out_payload) : TR_OK;
}

void tr_payload_close(tr_payload_t *payload) {
  tr_buf_deinit(&payload->own_ahead.bytes);
  tr_buf_deinit(&payload->lengths);
}

int64_t tr_payload_count(const tr_payload_t *payload, size_t size) {
  tr_dtype_t dtype = dtype_of(payload);
  int64_t count = dtype == TR_VARIANT ? 1 : (int64_t)(size / tr_dtype_size(dtype));
  if (dtype == TR_STRING) {
    tr_str_t lengths = payload->lengths_left;
    count = 0;
    for (uint64_t length = 0, total = 0; total < size && tr_wire_read_varint(&lengths, &length); count++)
      total += sizeof(tr_string_t) + length;
  }
  return TR_MIN(TR_MAX(count, 1), payload->elements_left);
}

static tr_status_t take_string(tr_payload_t *payload, tr_tensor_t *tensor, int64_t index) {
  uint64_t length = 0;
  tr_wire_read_varint(&payload->lengths_left, &length);
  TR_TRY(check_fits(payload, length));
  char *bytes;
  TR_TRY(tr_string_make(payload->files->memory, tensor, index, length, &bytes));
  return take_bytes(payload, bytes, length);
}

static tr_status_t take_variant(tr_payload_t *payload, tr_tensor_t *tensor, int64_t index) {
  uint64_t length = 0;
  TR_TRY(take_length(payload, &length));
  TR_TRY(tr_memory_check_room(payload->files->memory, length));
  TR_AUTO_BUF content = {0};
  tr_wire_write_varint(&content, length);
  char *message = tr_buf_extend(&content, length);
  TR_TRY(tr_buf_status(&content));
  TR_TRY(take_bytes(payload, message, length));
  TR_TRY(take_checksum(payload));
  TR_AUTO_TENSOR element = {0};
  TR_TRY(tr_tensor_view(tensor, index, TR_SCALAR, &element));
  return tr_tensor_decode_content(payload->files->memory, tr_buf_str(&content), &element);
}

tr_status_t tr_payload_next(tr_payload_t *payload, tr_tensor_t *tensor) {
  if (tr_dtype_in(tensor->dtype, TR_OBJECTS)) {
    for (int64_t i = 0; i < tensor->count; i++)
      TR_TRY(tensor->dtype == TR_STRING ? take_string(payload, tensor, i) : take_variant(payload, tensor, i));
  } else {
    TR_TRY(take_bytes(payload, tr_tensor_data(tensor), tr_tensor_bytes(tensor)));
    tr_tensor_normalize_bools(tensor);
  }
  payload->elements_left -= tensor->count;
  return payload->elements_left ? TR_OK : check_checksum(payload, payload->crc, payload->entry->crc32c);
}

tr_status_t tr_payload_read(const tr_files_t *files, const tr_file_t *file, tr_read_ahead_t *ahead,
                            const tr_bundle_entry_t *entry, tr_shape_t shape, tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  TR_CLEANUP(tr_payload_close) tr_payload_t payload = {0};
  TR_TRY(tr_payload_open(files, file, ahead, entry, shape, &payload));
  TR_AUTO_TENSOR tensor = {0};
  TR_TRY(tr_tensor_create(files->memory, dtype_of(&payload), shape, &tensor));
  TR_TRY(tr_payload_next(&payload, &tensor));
  tr_tensor_move(&tensor, out_tensor);
  return TR_OK;
}
