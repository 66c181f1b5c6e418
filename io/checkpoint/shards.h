// Writes a new checkpoint whose data files, its shards, come from different encoders (io/checkpoint/encoder.h), perhaps
// in different processes. Each shard goes straight to its final name and the index comes last, so nothing is renamed.
// No file of the checkpoint may exist yet.
#pragma once

#include "io/files/files.h"

// Creates the temp file to which the caller appends the bytes of one shard.
tr_status_t tr_shard_create(const tr_files_t *files, tr_str_t prefix, int32_t shard, int32_t shard_count,
                            tr_temp_file_t *out_file);

// Makes a shard durable under its name. Fails with ALREADY_EXISTS if that is taken.
tr_status_t tr_shard_publish(const tr_files_t *files, tr_temp_file_t *file);

// Fails with NOT_FOUND unless the shard's file exists.
tr_status_t tr_shard_find(const tr_files_t *files, tr_str_t prefix, int32_t shard, int32_t shard_count);

// A second name for the bytes of a stored tensor, which may make them a slice of another.
typedef struct {
  tr_str_t name;
  tr_str_t slice;  // As in tr_bundle_item_t.
  tr_str_t key;    // Of the stored tensor.
} tr_bundle_alias_t;

// Makes the checkpoint appear. The strings of `indexes` are those that tr_encoder_index gave for its shards, in order.
// An alias is left out if its tensor is missing or does not fit, or if its name is taken.
tr_status_t tr_shards_commit(const tr_files_t *files, tr_str_t prefix, const tr_tensor_t *indexes,
                             const tr_bundle_alias_t *aliases, int32_t alias_count);
