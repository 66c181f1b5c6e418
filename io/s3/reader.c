#include "io/s3/reader.h"

#include "base/alloc.h"
#include "io/s3/transfer.h"

enum {
  MAX_RANGES = 8,  // The most that one read, or the reading ahead of one object, has under way.
  MIN_BLOCK_SIZE = 256 << 10,
  MAX_BLOCK_SIZE = 4 << 20,
  MIN_DIRECT_SIZE = 16 << 20,  // A read that lacks this much is not copied through blocks.
  MAX_DIRECT_RANGE_SIZE = 16 << 20,
};

typedef struct {
  tr_transfer_t transfer;
  const tr_s3_reader_t *reader;
  uint64_t offset;
  size_t size;
  char *bytes;
  tr_object_t *buffer;  // NULL if `bytes` belongs to the caller.
} range_t;

// Ranges that follow one another in the object. A zeroed queue is empty.
typedef struct {
  range_t ranges[MAX_RANGES];
  int first;
  int count;
} queue_t;

struct tr_s3_reader {
  char *path;
  tr_s3_object_t object;
  tr_memory_t *memory;
  // The thread that sets this owns the fields below. Setting acquires, and clearing releases.
  atomic_flag is_busy;
  queue_t blocks;
  uint64_t streak_start;  // Where the reads that have followed one another began.
  uint64_t streak_end;
};

static range_t *range_at(queue_t *queue, int position) {
  return &queue->ranges[(queue->first + position) % MAX_RANGES];
}

static uint64_t end_of(const range_t *range) { return range->offset + range->size; }

static tr_status_t fetch(tr_transfer_t *transfer, tr_wait_limit_t limit) {
  const range_t *range = TR_CONTAINER_OF(transfer, range_t, transfer);
  return tr_s3_read_range(limit, range->reader->path, &range->reader->object, range->offset, range->bytes, range->size);
}

static void push(queue_t *queue, range_t range) {
  range_t *slot = range_at(queue, queue->count++);
  *slot = range;
  tr_transfer_start(&slot->transfer, fetch);
}

static void pop(queue_t *queue) {
  range_t *range = range_at(queue, 0);
  tr_transfer_end(&range->transfer);
  tr_release(range->buffer);
  queue->first = (queue->first + 1) % MAX_RANGES;
  queue->count--;
}

static void clear(queue_t *queue) {
  for (int i = 0; i < queue->count; i++) tr_transfer_cancel(&range_at(queue, i)->transfer);
  while (queue->count) pop(queue);
}

// The request that finds the object also fetches its first block, which is all of a small one.
static tr_status_t open_object(tr_wait_limit_t limit, tr_s3_reader_t *reader) {
  range_t *block = range_at(&reader->blocks, 0);
  TR_TRY(tr_buffer_create(reader->memory, MIN_BLOCK_SIZE, false, &block->buffer, (void **)&block->bytes));
  reader->blocks.count = 1;
  TR_TRY(tr_s3_read_start(limit, reader->path, block->bytes, MIN_BLOCK_SIZE, &reader->object));
  block->size = TR_MIN(reader->object.size, (uint64_t)MIN_BLOCK_SIZE);
  return reader->object.exists ? TR_OK
                               : tr_error(TR_NOT_FOUND, "cannot open '%s': there is no such object", reader->path);
}

tr_status_t tr_s3_reader_open(tr_wait_limit_t limit, tr_memory_t *memory, const char *path,
                              tr_s3_reader_t **out_reader) {
  *out_reader = NULL;
  tr_s3_reader_t *reader = TR_NEW(tr_s3_reader_t);
  if (!reader) return tr_out_of_memory();
  reader->memory = tr_memory_retain(memory);
  tr_status_t status = (reader->path = tr_strdup(path)) ? open_object(limit, reader) : tr_out_of_memory();
  if (status) {
    tr_s3_reader_close(reader);
    return status;
  }
  *out_reader = reader;
  return TR_OK;
}

void tr_s3_reader_close(tr_s3_reader_t *reader) {
  if (!reader) return;
  clear(&reader->blocks);
  tr_memory_release(reader->memory);
  tr_free(reader->path);
  tr_free(reader);
}

uint64_t tr_s3_reader_size(const tr_s3_reader_t *reader) { return reader->object.size; }

static tr_status_t read_directly(tr_wait_limit_t limit, const tr_s3_reader_t *reader, uint64_t offset, char *bytes,
                                 size_t size) {
  size_t range_size = TR_MIN(TR_MAX(size / MAX_RANGES + 1, (size_t)MAX_BLOCK_SIZE / 2), (size_t)MAX_DIRECT_RANGE_SIZE);
  if (size <= range_size) return tr_s3_read_range(limit, reader->path, &reader->object, offset, bytes, size);
  TR_CLEANUP(clear) queue_t queue = {0};
  for (size_t started = 0; started < size || queue.count; pop(&queue)) {
    for (size_t count; started < size && queue.count < MAX_RANGES; started += count) {
      count = TR_MIN(range_size, size - started);
      push(&queue, (range_t){.reader = reader, .offset = offset + started, .size = count, .bytes = bytes + started});
    }
    TR_TRY(tr_transfer_wait(&range_at(&queue, 0)->transfer, limit));
  }
  return TR_OK;
}

// Starts blocks for what lies between `offset` and `end`, and beyond it for as much as the streak has read so far. So
// the bytes that are fetched in vain are never many more than those that were used.
static void fetch_blocks(tr_s3_reader_t *reader, uint64_t offset, uint64_t end) {
  queue_t *blocks = &reader->blocks;
  uint64_t streak = offset - reader->streak_start;
  uint64_t goal = TR_MIN(end + streak, reader->object.size);
  uint64_t block_size = MIN_BLOCK_SIZE;
  while (block_size < MAX_BLOCK_SIZE && 2 * block_size < end - reader->streak_start) block_size *= 2;
  uint64_t next = blocks->count ? end_of(range_at(blocks, blocks->count - 1)) : offset;
  while (next < goal && blocks->count < MAX_RANGES) {
    if (!tr_transfer_may_buffer(reader->memory, block_size)) {
      if (blocks->count) return;
      block_size = MIN_BLOCK_SIZE;
    }
    // Large blocks are aligned, so that none lies across two of the parts in which the object was uploaded.
    uint64_t size = block_size - (block_size > MIN_BLOCK_SIZE ? next % block_size : 0);
    range_t block = {.reader = reader, .offset = next, .size = TR_MIN(size, reader->object.size - next)};
    tr_status_t status = tr_buffer_create(reader->memory, block.size, false, &block.buffer, (void **)&block.bytes);
    if (status) {
      tr_status_free(status);
      return;
    }
    push(blocks, block);
    next += block.size;
  }
}

static tr_status_t read_through_blocks(tr_wait_limit_t limit, tr_s3_reader_t *reader, uint64_t offset, char *bytes,
                                       size_t size) {
  queue_t *blocks = &reader->blocks;
  bool is_held =
      blocks->count && offset >= range_at(blocks, 0)->offset && offset < end_of(range_at(blocks, blocks->count - 1));
  if (!is_held) clear(blocks);
  if (!is_held && offset != reader->streak_end) reader->streak_start = offset;
  uint64_t end = reader->streak_end = offset + size;
  while (offset < end) {
    while (blocks->count && end_of(range_at(blocks, 0)) <= offset) pop(blocks);
    if (end - offset < MIN_DIRECT_SIZE) fetch_blocks(reader, offset, end);
    if (!blocks->count) return read_directly(limit, reader, offset, bytes, end - offset);
    range_t *block = range_at(blocks, 0);
    TR_TRY(tr_transfer_wait(&block->transfer, limit));
    size_t count = TR_MIN(end, end_of(block)) - offset;
    bytes = mempcpy(bytes, block->bytes + (offset - block->offset), count);
    offset += count;
  }
  // An object that has been read to its end holds no memory, unless it is so small that it may be read again.
  if (end == reader->object.size && end > MIN_BLOCK_SIZE) clear(blocks);
  return TR_OK;
}

tr_status_t tr_s3_reader_read(tr_wait_limit_t limit, tr_s3_reader_t *reader, uint64_t offset, void *bytes,
                              size_t size) {
  if (!size) return TR_OK;
  if (atomic_flag_test_and_set_explicit(&reader->is_busy, memory_order_acquire))
    return read_directly(limit, reader, offset, bytes, size);
  tr_status_t status = read_through_blocks(limit, reader, offset, bytes, size);
  if (status) clear(&reader->blocks);  // A later read fetches a failed block again.
  atomic_flag_clear_explicit(&reader->is_busy, memory_order_release);
  return status;
}
