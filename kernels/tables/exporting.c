#include "kernels/tables/exporting.h"

#include "base/alloc.h"
#include "device/deferred.h"
#include "kernels/tables/snapshot.h"

typedef struct {
  tr_deferred_t deferred;
  tr_element_source_t *source;
  tr_tensor_t piece;
  int64_t piece_start;
} export_t;

static tr_status_t read_export(tr_deferred_t *deferred, tr_deferred_read_t *read) {
  export_t *export = (export_t *)deferred;
  tr_tensor_t *piece = &export->piece;
  for (int64_t done = 0; done < read->target->count;) {
    int64_t position = read->first + done;
    if (!tr_tensor_is_set(piece) || position == export->piece_start + piece->count) {
      tr_tensor_release(piece);
      export->piece_start = position;
      TR_TRY(export->source->read(export->source, position, piece));
    }
    int64_t count = TR_MIN(read->target->count - done, export->piece_start + piece->count - position);
    tr_elements_copy(piece->dtype, tr_tensor_element(read->target, done),
                     tr_tensor_element(piece, position - export->piece_start), count);
    done += count;
  }
  return TR_OK;
}

static void deinit_export(tr_deferred_t *deferred) {
  export_t *export = (export_t *)deferred;
  tr_tensor_release(&export->piece);
  tr_release(&export->source->object);
}

static tr_status_t output_part(tr_call_t *call, int index, tr_element_source_t *source) {
  export_t *export = TR_NEW(export_t);
  if (!export) return tr_out_of_memory();
  export->deferred = (tr_deferred_t){.read = read_export, .deinit = deinit_export, .is_in_memory = true};
  export->source = (tr_element_source_t *)tr_retain(&source->object);
  tr_tensor_t *output = &call->outputs[index];
  TR_TRY(tr_deferred_wrap(&export->deferred, source->dtype, source->shape, output));
  if (!tr_dtype_in(source->dtype, TR_OBJECTS) && tr_tensor_bytes(output) >= TR_MIN_DEFERRED_BYTES) return TR_OK;
  return tr_deferred_load(output, tr_call_memory(call), NULL);
}

tr_status_t tr_table_export_deferred(tr_call_t *call, tr_lookup_table_t *table) {
  tr_element_source_t *parts[TR_TABLE_PART_COUNT] = {0};
  tr_status_t status = tr_table_snapshot(call, table, parts);
  if (!status) status = output_part(call, 0, parts[TR_TABLE_KEYS]);
  if (!status) status = output_part(call, 1, parts[TR_TABLE_VALUES]);
  for (int i = 0; i < TR_TABLE_PART_COUNT; i++) tr_release((tr_object_t *)parts[i]);
  return status;
}
