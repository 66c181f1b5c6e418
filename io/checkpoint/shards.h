// Writes a new checkpoint whose data files, its shards, come from different encoders (io/checkpoint/encoder.h), perhaps
// in different processes. Each shard goes straight to its final name and the index comes last, so nothing is renamed.
// No file of the checkpoint may exist yet.
#pragma once

#include "io/files/files.h"

// Creates the temp file to which the caller appends the bytes of one shard.
tr_status_t tr_shard_create(const tr_files_t *files, tr_str_t prefix, int32_t shard, int32_t shard_count,
                            tr_temp_file_t *out_file);

// Makes a shard durable under its name.
tr_status_t tr_shard_publish(const tr_files_t *files, tr_temp_file_t *file);

// Makes the checkpoint appear. The strings of `indexes` are those that tr_encoder_index gave for its shards, in order.
tr_status_t tr_shards_commit(const tr_files_t *files, tr_str_t prefix, const tr_tensor_t *indexes);
