// What a task keeps while a checkpoint passes between it and whoever runs its steps. See kernels/io/relay.c.
#pragma once

#include "executor/kernel.h"
#include "io/checkpoint/encoder.h"

// The tensors that a task has set aside for one data file of a checkpoint.
typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;  // Guards the rest.
  tr_encoder_t *encoder;
  bool is_sealed;  // Its bytes are being passed on, so it takes no more tensors.
} tr_held_shard_t;

// Gives a new reference to the shard that the scalar string `key` names, which is made if there is none.
tr_status_t tr_held_shard_open(const tr_call_t *call, const tr_tensor_t *key, tr_held_shard_t **out_shard);

// Do what tr_encoder_add and tr_encoder_add_source do. Thread-safe.
tr_status_t tr_held_shard_add(tr_held_shard_t *shard, const tr_bundle_item_t *item);
tr_status_t tr_held_shard_add_source(tr_held_shard_t *shard, tr_str_t name, tr_element_source_t *source);
