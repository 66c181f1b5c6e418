// Hashes of strings. Models store the buckets, so each must be exactly TensorFlow's.
#include <sodium/crypto_shorthash_siphash24.h>

#include "kernels/strings/each.h"
#include "kernels/strings/family.h"
#include "third_party/farmhash_shim.h"

typedef struct {
  uint64_t bucket_count;
  uint64_t key[2];
} buckets_t;

typedef struct {
  uint64_t (*hash)(const buckets_t *buckets, tr_str_t text);
} hasher_t;

// MurmurHash64A, with TensorFlow's seed.
static uint64_t murmur_hash(TR_UNUSED const buckets_t *buckets, tr_str_t text) {
  const uint64_t multiplier = 0xc6a4a7935bd1e995;
  uint64_t hash = 0xdecafcaffe ^ (text.size * multiplier);
  for (uint64_t word; text.size >= sizeof word; text = tr_str_from(text, sizeof word)) {
    memcpy(&word, text.data, sizeof word);
    word *= multiplier;
    hash = (hash ^ ((word ^ word >> 47) * multiplier)) * multiplier;
  }
  if (text.size) {
    uint64_t tail = 0;
    memcpy(&tail, text.data, text.size);
    hash = (hash ^ tail) * multiplier;
  }
  hash = (hash ^ hash >> 47) * multiplier;
  return hash ^ hash >> 47;
}

static uint64_t farm_hash(TR_UNUSED const buckets_t *buckets, tr_str_t text) {
  return farmhash_fingerprint64(text.data, text.size);
}

static uint64_t sip_hash(const buckets_t *buckets, tr_str_t text) {
  uint64_t hash;
  crypto_shorthash_siphash24((uint8_t *)&hash, (const uint8_t *)text.data, text.size, (const uint8_t *)buckets->key);
  return hash;
}

static tr_status_t create_buckets(const tr_setup_t *setup, void *state) {
  buckets_t *buckets = state;
  buckets->bucket_count = (uint64_t)tr_attr_int(setup->node, "num_buckets");
  if (((const hasher_t *)setup->def->data)->hash != sip_hash) return TR_OK;
  const tr_attr_list_t *key = tr_attr_list(setup->node, "key");
  TR_REQUIRE(key->n_i == 2, "the key must have 2 numbers, not %zu", key->n_i);
  memcpy(buckets->key, key->i, sizeof buckets->key);
  return TR_OK;
}

static void fill_buckets(void *context, int64_t begin, int64_t end) {
  tr_call_t *call = context;
  const hasher_t *hasher = call->def->data;
  const buckets_t *buckets = call->state;
  uint64_t *output = tr_tensor_data(&call->outputs[0]);
  for (int64_t i = begin; i < end; i++) {
    output[i] = hasher->hash(buckets, tr_tensor_string(&call->inputs[0], i)) % buckets->bucket_count;
  }
}

static tr_status_t to_buckets(tr_call_t *call) {
  TR_TRY(tr_call_output(call, 0, TR_INT64, tr_tensor_shape(&call->inputs[0])));
  tr_call_shard(call, call->inputs[0].count, 15, fill_buckets, call);
  return TR_OK;
}

// Gives the bytes that stand for a row: its own if they lie together, or else the fingerprints of its strings.
static tr_str_t row_bytes(const tr_tensor_t *data, int64_t row, int64_t width, tr_buf_t *scratch) {
  size_t size = (size_t)width * tr_dtype_size(data->dtype);
  if (data->dtype != TR_STRING) return (tr_str_t){(const char *)tr_tensor_data(data) + (size_t)row * size, size};
  if (width == 1) return tr_tensor_string(data, row);
  scratch->size = 0;
  for (int64_t i = 0; i < width; i++) {
    uint64_t hash = farm_hash(NULL, tr_tensor_string(data, row * width + i));
    tr_buf_append(scratch, &hash, sizeof hash);
  }
  return tr_buf_str(scratch);
}

static tr_status_t fingerprint(tr_call_t *call) {
  const tr_tensor_t *data = &call->inputs[0];
  tr_str_t method;
  TR_TRY(tr_call_string_input(call, 1, "method", &method));
  TR_REQUIRE(tr_str_is(method, "farmhash64"), "the method must be 'farmhash64', not '%.*s'", TR_STR_ARGS(method));
  TR_TRY(tr_check_min_rank(data, "data", 1));
  int64_t rows = tr_tensor_dims(data)[0];
  TR_TRY(tr_call_output(call, 0, TR_UINT8, TR_SHAPE(rows, sizeof(uint64_t))));
  uint64_t *output = tr_tensor_data(&call->outputs[0]);
  TR_AUTO_BUF scratch = {0};
  for (int64_t i = 0; i < rows; i++) output[i] = farm_hash(NULL, row_bytes(data, i, data->count / rows, &scratch));
  return tr_buf_status(&scratch);
}

#define BUCKETS(hash)                                                                                        \
  &(const hasher_t){hash}, .state_size = sizeof(buckets_t), .create = create_buckets, .compute = to_buckets, \
                           .work = tr_string_work

const tr_kernel_def_t tr_hash_kernels[] = {
    {"StringToHashBucket(string_tensor: string) -> (output: int64); num_buckets: int >= 1", BUCKETS(murmur_hash)},
    {"StringToHashBucketFast(input: string) -> (output: int64); num_buckets: int >= 1", BUCKETS(farm_hash)},
    {"StringToHashBucketStrong(input: string) -> (output: int64); num_buckets: int >= 1; key: list(int)",
     BUCKETS(sip_hash)},
    {"Fingerprint(data: T, method: string) -> (fingerprint: uint8); T: {numbers, quantized, bool, string}",
     .compute = fingerprint, .work = tr_string_work},
    {0},
};
