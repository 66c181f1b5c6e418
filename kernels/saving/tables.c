// Ops that restore what _SnapshotTable has saved, in pieces, so that the table's entries are in memory only once.
#include "io/checkpoint/bundle.h"
#include "kernels/common/files.h"
#include "kernels/saving/family.h"
#include "kernels/tables/snapshot.h"

enum { PIECE_SIZE = 1 << 20 };

static tr_status_t create_fill(const tr_setup_t *setup, void *state) {
  int64_t part = tr_attr_int(setup->node, "part");
  TR_REQUIRE(part < TR_TABLE_PART_COUNT, "a table has no part %" PRId64, part);
  *(tr_table_part_t *)state = (tr_table_part_t)part;
  return TR_OK;
}

static tr_status_t fill(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, TR_NO_DTYPE, TR_NO_DTYPE, &table));
  tr_dims_t shape;
  int64_t first = 0;
  TR_TRY(tr_read_shape(&call->inputs[1], "shape", &shape));
  TR_TRY(tr_read_int(&call->inputs[2], "first", &first));
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(tr_call_lock_one(call, &table->lock, TR_EXCLUSIVE, &locks));
  return tr_table_restore_piece(table, tr_call_memory(call), *(const tr_table_part_t *)call->state,
                                tr_dims_shape(&shape), first, &call->inputs[3]);
}

// The last piece, however small, is followed by a check of the whole table.
static double fill_work(TR_UNUSED const tr_call_t *call) { return 1e7; }

static tr_status_t read_part(tr_call_t *call, tr_lookup_table_t *table, tr_bundle_reader_t *reader,
                             tr_table_part_t part) {
  const tr_dtype_t dtypes[] = {TR_UINT8, table->layout.key_dtype, table->layout.value_dtype};
  tr_bundle_stream_t *stream;
  tr_status_t status =
      tr_bundle_stream_open(reader, tr_tensor_string(&call->inputs[2], part), tr_str(""), dtypes[part], &stream);
  for (bool is_last = false; !status && !is_last;) {
    int64_t first = 0;
    TR_AUTO_TENSOR piece = {0};
    status = tr_bundle_stream_next(stream, PIECE_SIZE, &first, &piece, &is_last);
    if (!status)
      status = tr_table_restore_piece(table, tr_call_memory(call), part, tr_bundle_stream_shape(stream), first, &piece);
  }
  tr_bundle_stream_close(stream);
  return status;
}

static tr_status_t read_table(tr_call_t *call) {
  TR_TRY(tr_check_rank(&call->inputs[1], "prefix", 0));
  TR_TRY(tr_check_shape(&call->inputs[2], "names", TR_SHAPE(TR_TABLE_PART_COUNT)));
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, TR_NO_DTYPE, TR_NO_DTYPE, &table));
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(tr_call_lock_one(call, &table->lock, TR_EXCLUSIVE, &locks));
  tr_files_t files = tr_files_of(call->context);
  tr_bundle_reader_t *reader;
  tr_status_t status = tr_bundle_open(&files, tr_tensor_string(&call->inputs[1], 0), &reader);
  for (tr_table_part_t part = 0; !status && part < TR_TABLE_PART_COUNT; part++)
    status = read_part(call, table, reader, part);
  tr_bundle_close(reader);
  return status;
}

const tr_kernel_def_t tr_table_restoring_kernels[] = {
    // `values` are the elements from `first` on of a tr_table_part_t that has `shape`.
    {"stateful _FillTable(resource: resource, shape: int64, first: int64, values: T) -> (); T: type; part: int >= 0",
     .state_size = sizeof(tr_table_part_t), .create = create_fill, .compute = fill, .work = fill_work},
    {"stateful _ReadTable(resource: resource, prefix: string, names: string) -> ()", .flags = TR_KERNEL_BLOCKING,
     .compute = read_table},
    {0},
};
