// Puts the parts of a snapshot (kernels/tables/snapshot.h) back into buckets.
#include "kernels/tables/snapshot.h"

static tr_status_t check(bool is_valid) {
  return is_valid ? TR_OK : tr_error(TR_DATA_LOSS, "the saved table is damaged, or does not fit this one");
}

static tr_status_t begin(tr_lookup_table_t *table, tr_memory_t *memory, tr_shape_t states) {
  tr_table_restoration_t *restoration = &table->restoration;
  tr_buckets_deinit(&restoration->buckets);
  *restoration = (tr_table_restoration_t){.buckets.layout = table->layout};
  TR_TRY(check(states.rank == 1));
  if (table->kind != TR_STATIC_TABLE) tr_buckets_deinit(&table->buckets);
  return states.dims[0] ? tr_buckets_reserve(&restoration->buckets, memory, 0, states.dims[0]) : TR_OK;
}

// Unless some buckets are vacant, a search would never end.
static tr_status_t count_entries(tr_buckets_t *buckets) {
  for (int64_t bucket = 0; bucket < buckets->capacity; bucket++) {
    int64_t state = tr_tensor_int(&buckets->states, bucket);
    TR_TRY(check(state <= TR_DELETED_BUCKET || state >= TR_FULL_BUCKET));
    buckets->count += state >= TR_FULL_BUCKET;
    buckets->deleted_count += state == TR_DELETED_BUCKET;
  }
  return check(tr_buckets_have_room(buckets, 0));
}

// A piece may begin and end within a row.
static void fill(tr_table_restoration_t *restoration, tr_tensor_t *target, const tr_tensor_t *piece) {
  const tr_buckets_t *buckets = &restoration->buckets;
  if (!piece->count) return;
  int64_t width = target->count / buckets->capacity;
  if (buckets->layout.is_dense || target == &buckets->states) {
    tr_elements_copy(piece->dtype, tr_tensor_element(target, restoration->position), tr_tensor_data(piece),
                     piece->count);
    return;
  }
  for (int64_t done = 0; done < piece->count;) {
    while (!tr_bucket_is_full(buckets, restoration->bucket)) restoration->bucket++;
    int64_t column = (restoration->position + done) % width;
    int64_t count = TR_MIN(width - column, piece->count - done);
    tr_elements_copy(piece->dtype, tr_tensor_element(target, restoration->bucket * width + column),
                     tr_tensor_element(piece, done), count);
    done += count;
    restoration->bucket += column + count == width;
  }
}

static tr_status_t install(tr_lookup_table_t *table) {
  TR_AUTO_BUCKETS buckets = {.layout = table->layout};
  tr_buckets_swap(&buckets, &table->restoration.buckets);
  for (int64_t bucket = 0; bucket < buckets.capacity; bucket++) {
    if (!tr_bucket_is_full(&buckets, bucket)) continue;
    TR_TRY(check(tr_buckets_locate(&buckets, tr_row_data(&buckets.keys, bucket, table->layout.key_size)) == bucket));
  }
  if (table->kind == TR_STATIC_TABLE) return tr_table_initialize(table, &buckets);
  tr_buckets_swap(&table->buckets, &buckets);
  return TR_OK;
}

static tr_status_t take_piece(tr_lookup_table_t *table, tr_memory_t *memory, tr_table_part_t part, tr_shape_t shape,
                              int64_t first, const tr_tensor_t *piece) {
  tr_table_restoration_t *restoration = &table->restoration;
  tr_buckets_t *buckets = &restoration->buckets;
  if (part == TR_TABLE_STATES && first == 0) TR_TRY(begin(table, memory, shape));
  tr_tensor_t *target = (tr_tensor_t *[]){&buckets->states, &buckets->keys, &buckets->values}[part];
  tr_dims_t expected;
  tr_table_part_shape(table, buckets, part, &expected);
  TR_TRY(check(tr_shape_equal(shape, tr_dims_shape(&expected)) && (!piece->count || piece->dtype == target->dtype)));
  int64_t count = tr_shape_product(shape, 0, shape.rank);
  TR_REQUIRE((int)part == restoration->part && first == restoration->position && piece->count <= count - first,
             "the piece does not continue its table");
  fill(restoration, target, piece);
  restoration->position += piece->count;
  if (restoration->position < count) return TR_OK;
  restoration->part++;
  restoration->position = restoration->bucket = 0;
  if (part == TR_TABLE_STATES) return count_entries(buckets);
  return part == TR_TABLE_VALUES ? install(table) : TR_OK;
}

tr_status_t tr_table_restore_piece(tr_lookup_table_t *table, tr_memory_t *memory, tr_table_part_t part,
                                   tr_shape_t shape, int64_t first, const tr_tensor_t *piece) {
  tr_status_t status = take_piece(table, memory, part, shape, first, piece);
  if (!status) return TR_OK;
  tr_buckets_deinit(&table->restoration.buckets);
  table->restoration = (tr_table_restoration_t){0};
  return status;
}
