#include "base/rope.h"

// Below this, copying is cheaper than one more piece for the network stack to track.
enum { MIN_SPLICE_SIZE = 4096 };

void tr_rope_deinit(tr_rope_t *rope) {
  const tr_splice_t *splices = (const tr_splice_t *)rope->splices.data;
  for (size_t i = 0; i < rope->splices.size / sizeof *splices; i++) tr_release(splices[i].owner);
  tr_buf_deinit(&rope->own);
  tr_buf_deinit(&rope->splices);
  rope->spliced_size = 0;
}

void tr_rope_append(tr_rope_t *rope, tr_str_t bytes, tr_object_t *owner) {
  if (!owner || bytes.size < MIN_SPLICE_SIZE) {
    tr_buf_append(&rope->own, bytes.data, bytes.size);
    return;
  }
  tr_splice_t *splice = tr_buf_extend(&rope->splices, sizeof *splice);
  if (!splice) return;
  *splice = (tr_splice_t){rope->own.size, bytes, tr_retain(owner)};
  rope->spliced_size += bytes.size;
}

__attribute__((noinline)) static void read_across_pieces(tr_reader_t *reader, void *out_bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    if (!reader->current.size) reader->current = *reader->later++;
    size_t part = TR_MIN(size - done, reader->current.size);
    if (out_bytes && part) memcpy((char *)out_bytes + done, reader->current.data, part);
    reader->current = (tr_str_t){reader->current.data + part, reader->current.size - part};
    done += part;
  }
}

bool tr_reader_read(tr_reader_t *reader, void *out_bytes, size_t size) {
  if (size > reader->remaining) return false;
  reader->remaining -= size;
  tr_str_t piece = reader->current;
  if (!size || size > piece.size) {
    read_across_pieces(reader, out_bytes, size);
    return true;
  }
  reader->current = (tr_str_t){piece.data + size, piece.size - size};
  if (out_bytes) memcpy(out_bytes, piece.data, size);
  return true;
}

bool tr_reader_split(tr_reader_t *reader, uint64_t size, tr_reader_t *out_part) {
  *out_part = *reader;
  out_part->remaining = size;
  return tr_reader_read(reader, NULL, size);
}

tr_status_t tr_reader_flatten(tr_reader_t reader, tr_buf_t *storage, tr_str_t *out_bytes) {
  *out_bytes = (tr_str_t){reader.current.data, reader.remaining};
  if (reader.remaining <= reader.current.size) return TR_OK;
  char *copy = tr_buf_extend(storage, reader.remaining);
  if (!copy) return tr_out_of_memory();
  out_bytes->data = copy;
  tr_reader_read(&reader, copy, reader.remaining);
  return TR_OK;
}
