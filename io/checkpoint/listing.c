#include "io/checkpoint/listing.h"

#include "io/checkpoint/slice.h"
#include "tensor/proto.h"

tr_bundle_entry_t *tr_catalog_new_entry(tr_catalog_t *catalog, tr_dtype_t dtype, tr_shape_t shape) {
  tr_bundle_entry_t *entry = tr_message_new(&tensorflow__bundle_entry_proto__descriptor, &catalog->arena);
  entry->dtype = (Tensorflow__DataType)dtype;
  entry->shape = tr_shape_to_proto(shape, &catalog->arena);
  return entry;
}

typedef struct {
  tr_catalog_t *catalog;
  tr_str_t name;
  tr_str_t slice;
  tr_bundle_entry_t *entry;
  tr_buf_t key;
} listing_t;

// A slice has two entries: that of the whole tensor lists it, and one under a key of its own says where it is.
static tr_status_t add_entries(void *context) {
  listing_t *listing = context;
  tr_catalog_t *catalog = listing->catalog;
  TR_REQUIRE(listing->name.size && listing->name.data[0], "a tensor in a checkpoint needs a name");
  if (!listing->slice.size) return tr_catalog_add(catalog, listing->name, listing->entry);
  tr_slice_t slice;
  TR_TRY(tr_slice_parse(listing->slice, &slice));
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(listing->entry->shape, dims, &shape));
  TR_REQUIRE(tr_shape_equal(tr_slice_shape(&slice), shape),
             "the slice '%.*s' of '%.*s' does not have its tensor's shape %s", TR_STR_ARGS(listing->slice),
             TR_STR_ARGS(listing->name), TR_SHAPE_TEXT(shape));
  if (tr_shape_equal(shape, tr_slice_whole(&slice))) return tr_catalog_add(catalog, listing->name, listing->entry);
  tr_slice_append_key(&slice, listing->name, &listing->key);
  TR_TRY(tr_buf_status(&listing->key));
  TR_REQUIRE(!tr_catalog_find(catalog, tr_buf_str(&listing->key)), "tensor '%.*s': it is saved twice",
             TR_STR_ARGS(listing->name));
  tr_bundle_entry_t *whole = tr_catalog_new_entry(catalog, (tr_dtype_t)listing->entry->dtype, tr_slice_whole(&slice));
  whole->n_slices = 1;
  whole->slices = TR_ARENA_NEW(&catalog->arena, Tensorflow__TensorSliceProto *, 1);
  whole->slices[0] = tr_slice_to_proto(&slice, &catalog->arena);
  TR_TRY(tr_catalog_add(catalog, listing->name, whole));
  return tr_catalog_add(catalog, tr_buf_str(&listing->key), listing->entry);
}

tr_status_t tr_catalog_list(tr_catalog_t *catalog, tr_str_t name, tr_str_t slice, tr_bundle_entry_t *entry) {
  listing_t listing = {catalog, name, slice, .entry = entry};
  tr_status_t status = tr_arena_guard(&catalog->arena, add_entries, &listing);
  tr_buf_deinit(&listing.key);
  return status;
}
