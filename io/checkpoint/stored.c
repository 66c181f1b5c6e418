#include "base/alloc.h"
#include "base/shard.h"
#include "io/checkpoint/stored_parts.h"
#include "io/files/crc.h"
#include "tensor/proto.h"

enum {
  BLOCK_SIZE = 256 << 10,  // It is checksummed while it is still in the cache.
  MIN_STRETCH_BLOCKS = 4,
  MAX_STRETCH_BLOCKS = 32,
  MIN_STRETCH_COUNT = 8,
  STRETCH_NANOS = 1000000,
};

// Multiplies two polynomials modulo that of CRC-32C. As in a checksum, the top bit is the constant term.
static uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? 0x82f63b78 : 0)) product ^= a >> 31 ? b : 0;
  return product;
}

// The factor by which the checksum of some bytes enters that of those bytes followed by `size` more.
static uint32_t shift_for(size_t size) {
  uint32_t factor = UINT32_C(1) << 31;
  for (uint32_t power = factor >> 8; size; size >>= 1, power = multiply(power, power)) {
    if (size & 1) factor = multiply(factor, power);
  }
  return factor;
}

// Where a box of elements lies in a row-major array.
typedef struct {
  int64_t start[TR_MAX_STORED_RANK];
  int64_t stride[TR_MAX_STORED_RANK];
} placement_t;

// One stored slice. The elements that are wanted from it form a box, and are numbered within that box.
typedef struct {
  tr_shared_file_t *data;
  uint64_t offset, size;
  uint32_t masked_crc;
  uint32_t *block_crcs;
  int64_t box[TR_MAX_STORED_RANK];
  int64_t count;
  int64_t run;  // So many elements follow one another both in the file and in the tensor.
  placement_t in_file, in_tensor;
} part_t;

struct tr_stored {
  tr_files_t files;
  tr_dtype_t dtype;
  int rank;
  int64_t dims[TR_MAX_STORED_RANK];
  tr_buf_t parts;  // Holds part_t.
  char label[];
};

#define FOR_EACH_PART(part, stored)                                             \
  for (part_t *part = (part_t *)(stored)->parts.data,                           \
              *end_ = part ? part + (stored)->parts.size / sizeof *part : NULL; \
       part != end_; part++)

tr_stored_t *tr_stored_create(const tr_files_t *files, tr_dtype_t dtype, tr_shape_t shape, const char *label) {
  tr_stored_t *stored = tr_alloc(sizeof *stored + strlen(label) + 1);
  if (!stored) return NULL;
  *stored = (tr_stored_t){*files, dtype, .rank = shape.rank};
  stored->files.cancel = NULL;
  for (int i = 0; i < shape.rank; i++) stored->dims[i] = shape.dims[i];
  stpcpy(stored->label, label);
  return stored;
}

void tr_stored_destroy(tr_stored_t *stored) {
  if (!stored) return;
  FOR_EACH_PART(part, stored) {
    tr_release(&part->data->object);
    tr_free(part->block_crcs);
  }
  tr_buf_deinit(&stored->parts);
  tr_free(stored);
}

tr_shape_t tr_stored_shape(const tr_stored_t *stored) { return (tr_shape_t){stored->rank, stored->dims}; }

// ---- Geometry ----

static placement_t place(const tr_slice_t *box, const tr_slice_t *array) {
  placement_t placement = {0};
  for (int64_t i = box->rank - 1, stride = 1; i >= 0; stride *= array->size[i--]) {
    placement.start[i] = box->start[i] - array->start[i];
    placement.stride[i] = stride;
  }
  return placement;
}

static bool overlap(const part_t *a, const part_t *b, int rank) {
  for (int i = 0; i < rank; i++) {
    int64_t distance = b->in_tensor.start[i] - a->in_tensor.start[i];
    if (distance >= a->box[i] || -distance >= b->box[i]) return false;
  }
  return true;
}

static int64_t block_count(const part_t *part) { return (int64_t)((part->size + BLOCK_SIZE - 1) / BLOCK_SIZE); }

static size_t block_size(const part_t *part, int64_t block) {
  return TR_MIN(part->size - (uint64_t)block * BLOCK_SIZE, (uint64_t)BLOCK_SIZE);
}

tr_status_t tr_stored_add_part(tr_stored_t *stored, tr_shared_file_t *file, const tr_bundle_entry_t *entry,
                               const tr_slice_t *piece, const tr_slice_t *shared, const tr_slice_t *wanted,
                               bool *out_is_apart) {
  part_t part = {file,
                 (uint64_t)entry->offset,
                 (uint64_t)entry->size,
                 entry->crc32c,
                 .count = tr_shape_product(tr_slice_shape(shared), 0, shared->rank),
                 .run = tr_slice_run(shared, piece, wanted),
                 .in_file = place(shared, piece),
                 .in_tensor = place(shared, wanted)};
  for (int i = 0; i < shared->rank; i++) part.box[i] = shared->size[i];
  *out_is_apart = true;
  FOR_EACH_PART(other, stored) *out_is_apart &= !overlap(other, &part, stored->rank);
  part.block_crcs = tr_alloc_array((size_t)block_count(&part), sizeof(uint32_t));
  part_t *added = part.block_crcs ? tr_buf_extend(&stored->parts, sizeof part) : NULL;
  if (!added) {
    tr_free(part.block_crcs);
    return tr_out_of_memory();
  }
  tr_retain(&file->object);
  *added = part;
  return TR_OK;
}

// The position of the box's element `number` in the array. It grows with `number`.
static int64_t locate(const part_t *part, int rank, const placement_t *placement, int64_t number) {
  int64_t position = 0;
  for (int i = rank - 1; i >= 0; number /= part->box[i--])
    position += (placement->start[i] + number % part->box[i]) * placement->stride[i];
  return position;
}

// How many of the box's elements lie before `position` in the array.
static int64_t count_before(const part_t *part, int rank, const placement_t *placement, int64_t position) {
  int64_t low = 0;
  for (int64_t high = part->count; low < high;) {
    int64_t middle = low + (high - low) / 2;
    if (locate(part, rank, placement, middle) < position) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// ---- Reading ----

// Blocks of one part that one thread reads in a row.
typedef struct {
  const tr_stored_t *stored;
  const part_t *part;
  int64_t first_block, end_block;
  int64_t first_number, end_number;  // The elements of the box that go to `target`.
  const tr_tensor_t *target;
  int64_t target_first;  // The position of the target's first element in the tensor.
} stretch_t;

typedef struct {
  bool is_scan;
  const tr_cancel_t *cancel;
  tr_buf_t stretches;  // Holds stretch_t.
  bool is_in_store;
  atomic_bool has_written;
  _Atomic(tr_status_t) failure;  // The first.
} pass_t;

static tr_status_t mismatch(const part_t *part, const char *problem) {
  return tr_error(TR_DATA_LOSS, "'%s' %s: a checksum does not match", part->data->file.path, problem);
}

// `scratch` has room for a block.
static tr_status_t read_block(pass_t *pass, const stretch_t *stretch, int64_t block, char *scratch) {
  const part_t *part = stretch->part;
  int rank = stretch->stored->rank;
  size_t size = block_size(part, block), element_size = tr_dtype_size(stretch->stored->dtype);
  int64_t first = block * (int64_t)(BLOCK_SIZE / element_size), count = (int64_t)(size / element_size);
  int64_t number = stretch->first_number, end = stretch->end_number;
  if (number < end) {
    number = TR_MAX(number, count_before(part, rank, &part->in_file, first));
    end = TR_MIN(end, count_before(part, rank, &part->in_file, first + count));
  }
  if (number >= end && !pass->is_scan) return TR_OK;
  // The first block of a later read goes through `scratch`. If the file has gone or changed, nothing is then
  // overwritten.
  bool is_direct =
      end - number == count && number / part->run == (end - 1) / part->run && (pass->is_scan || pass->has_written);
  char *bytes = scratch;
  if (is_direct)
    bytes = tr_tensor_element(stretch->target, locate(part, rank, &part->in_tensor, number) - stretch->target_first);
  tr_files_t files = stretch->stored->files;
  files.cancel = pass->cancel;
  TR_TRY(tr_file_read(&files, &part->data->file, part->offset + (uint64_t)block * BLOCK_SIZE, bytes, size));
  uint32_t crc = tr_crc_extend(0, bytes, size);
  if (pass->is_scan) part->block_crcs[block] = crc;
  if (crc != part->block_crcs[block]) return mismatch(part, "has changed since it was verified");
  if (is_direct || number >= end) return TR_OK;
  pass->has_written = true;
  for (int64_t run; number < end; number += run) {
    run = TR_MIN(part->run - number % part->run, end - number);
    memcpy(tr_tensor_element(stretch->target, locate(part, rank, &part->in_tensor, number) - stretch->target_first),
           bytes + (size_t)(locate(part, rank, &part->in_file, number) - first) * element_size,
           (size_t)run * element_size);
  }
  return TR_OK;
}

static tr_status_t read_stretch(pass_t *pass, const stretch_t *stretch) {
  TR_AUTO_FREE char *scratch = tr_alloc(BLOCK_SIZE);
  if (!scratch) return tr_out_of_memory();
  for (int64_t block = stretch->first_block; block < stretch->end_block && !pass->failure; block++)
    TR_TRY(read_block(pass, stretch, block, scratch));
  return TR_OK;
}

static void read_stretches(void *context, int64_t begin, int64_t end) {
  pass_t *pass = context;
  for (int64_t i = begin; i < end && !pass->failure; i++) {
    const stretch_t *stretch = (const stretch_t *)pass->stretches.data + i;
    tr_status_t status = tr_status_annotate(read_stretch(pass, stretch), "%s", stretch->stored->label);
    if (status && !atomic_compare_exchange_strong(&pass->failure, &(tr_status_t){TR_OK}, status))
      tr_status_free(status);
  }
}

// Cuts `whole` into stretches that threads can share. A scan may read from the disk, whose read-ahead needs long ones.
static void add_stretches(pass_t *pass, stretch_t whole) {
  pass->is_in_store |= tr_path_is_in_store(whole.part->data->file.path);
  int64_t length = pass->is_scan ? MAX_STRETCH_BLOCKS : (whole.end_block - whole.first_block) / MIN_STRETCH_COUNT;
  length = TR_MIN(TR_MAX(length, MIN_STRETCH_BLOCKS), MAX_STRETCH_BLOCKS);
  for (stretch_t stretch = whole; stretch.first_block < whole.end_block; stretch.first_block = stretch.end_block) {
    stretch.end_block = TR_MIN(stretch.first_block + length, whole.end_block);
    tr_buf_append(&pass->stretches, &stretch, sizeof stretch);
  }
}

// An object is read by one thread, since reads that follow one another are fetched ahead in parallel.
static tr_status_t run_pass(pass_t *pass, tr_streams_t *streams) {
  tr_status_t status = tr_buf_status(&pass->stretches);
  if (!status) {
    tr_streams_shard(streams, pass->is_in_store ? 1 : tr_streams_count(streams),
                     (int64_t)(pass->stretches.size / sizeof(stretch_t)), STRETCH_NANOS, read_stretches, pass);
  }
  tr_buf_deinit(&pass->stretches);
  return status ? status : pass->failure;
}

static tr_status_t verify(const tr_stored_t *stored) {
  uint32_t block_shift = shift_for(BLOCK_SIZE);
  FOR_EACH_PART(part, stored) {
    uint32_t crc = 0;
    for (int64_t block = 0; block < block_count(part); block++) {
      size_t size = block_size(part, block);
      crc = multiply(crc, size == BLOCK_SIZE ? block_shift : shift_for(size)) ^ part->block_crcs[block];
    }
    if (tr_crc_mask(crc) != part->masked_crc)
      return tr_status_annotate(mismatch(part, "is damaged"), "%s", stored->label);
  }
  return TR_OK;
}

tr_status_t tr_stored_scan(tr_stored_t *const *stored, tr_tensor_t *targets, int count, tr_streams_t *streams,
                           const tr_cancel_t *cancel) {
  pass_t pass = {.is_scan = true, .cancel = cancel};
  for (int i = 0; i < count; i++) {
    if (!stored[i]) continue;
    FOR_EACH_PART(part, stored[i]) {
      int64_t wanted_count = tr_tensor_is_set(&targets[i]) ? part->count : 0;
      add_stretches(&pass, (stretch_t){stored[i], part, 0, block_count(part), 0, wanted_count, &targets[i], 0});
    }
  }
  TR_TRY(run_pass(&pass, streams));
  for (int i = 0; i < count; i++) {
    if (!stored[i]) continue;
    TR_TRY(verify(stored[i]));
    tr_tensor_normalize_bools(&targets[i]);
  }
  return TR_OK;
}

tr_status_t tr_stored_read(const tr_stored_t *stored, int64_t first, tr_tensor_t *target, tr_streams_t *streams,
                           const tr_cancel_t *cancel, bool *out_has_written) {
  pass_t pass = {.cancel = cancel};
  int64_t per_block = (int64_t)(BLOCK_SIZE / tr_dtype_size(stored->dtype));
  FOR_EACH_PART(part, stored) {
    int64_t number = count_before(part, stored->rank, &part->in_tensor, first);
    int64_t end = count_before(part, stored->rank, &part->in_tensor, first + target->count);
    if (number == end) continue;
    add_stretches(&pass, (stretch_t){stored, part, locate(part, stored->rank, &part->in_file, number) / per_block,
                                     locate(part, stored->rank, &part->in_file, end - 1) / per_block + 1, number, end,
                                     target, first});
  }
  tr_status_t status = run_pass(&pass, streams);
  *out_has_written = pass.has_written;
  if (!status) tr_tensor_normalize_bools(target);
  return status;
}
