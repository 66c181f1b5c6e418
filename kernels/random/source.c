#include "kernels/random/source.h"

#include <inttypes.h>

#include "device/variable.h"
#include "kernels/random/family.h"

enum { PHILOX = 1, THREEFRY = 2, ANY_ALGORITHM = 3 };
enum { STATE_ELEMENTS = sizeof(tr_philox_t) / sizeof(int64_t) };

tr_status_t tr_random_create(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  const tr_random_op_t *op = setup->def->data;
  tr_random_state_t *random = state;
  random->dtype = tr_type_dtype(node->output_types[0]);
  if (op->source == TR_FROM_ATTRS) {
    random->generator.origin = tr_philox_seeded(tr_attr_int(node, "seed"), tr_attr_int(node, "seed2"));
  }
  return TR_OK;
}

static tr_status_t read_seed(const tr_tensor_t *seed, tr_philox_t *out_philox) {
  TR_REQUIRE(seed->rank == 1 && seed->count == 2, "seed must have shape [2], not %s", TR_TENSOR_SHAPE_TEXT(seed));
  *out_philox = tr_philox_scrambled((uint64_t)tr_tensor_int(seed, 0), (uint64_t)tr_tensor_int(seed, 1));
  return TR_OK;
}

static tr_status_t check_algorithm(const tr_tensor_t *algorithm, tr_code_t code_for_threefry) {
  TR_REQUIRE(algorithm->rank == 0, "the algorithm must be a scalar, not %s", TR_TENSOR_SHAPE_TEXT(algorithm));
  int64_t id = tr_tensor_int(algorithm, 0);
  if (id == PHILOX || id == ANY_ALGORITHM) return TR_OK;
  return tr_error(id == THREEFRY ? code_for_threefry : TR_INVALID_ARGUMENT,
                  "Unsupported algorithm id: %" PRId64 "; only Philox (1) is available", id);
}

static tr_status_t read_key(const tr_tensor_t inputs[3], tr_philox_t *out_philox) {
  const tr_tensor_t *key = &inputs[0];
  const tr_tensor_t *counter = &inputs[1];
  TR_TRY(check_algorithm(&inputs[2], TR_INVALID_ARGUMENT));
  TR_REQUIRE(key->rank == 1 && key->count == 1, "key must have shape [1], not %s", TR_TENSOR_SHAPE_TEXT(key));
  TR_REQUIRE(counter->rank == 1 && counter->count >= 2, "counter must be a vector of at least 2 elements, not %s",
             TR_TENSOR_SHAPE_TEXT(counter));
  memcpy(&out_philox->key, tr_tensor_data(key), sizeof out_philox->key);
  memcpy(out_philox->counter, tr_tensor_data(counter), sizeof out_philox->counter);
  return TR_OK;
}

static tr_status_t advance_locked(tr_memory_t *memory, tr_variable_t *variable, uint64_t blocks,
                                  tr_philox_t *out_philox) {
  tr_tensor_t *state = &variable->value;
  if (!tr_tensor_is_set(state)) return tr_variable_uninitialized(variable);
  TR_REQUIRE(state->dtype == TR_INT64 && state->rank == 1 && state->count >= STATE_ELEMENTS,
             "the generator state '%s' must be an int64 vector of at least %d elements, not %s %s", variable->name,
             STATE_ELEMENTS, tr_dtype_name(state->dtype), TR_TENSOR_SHAPE_TEXT(state));
  TR_TRY(tr_tensor_make_writable(memory, state));
  memcpy(out_philox, tr_tensor_data(state), sizeof *out_philox);
  tr_philox_t advanced = tr_philox_skip(*out_philox, blocks);
  memcpy(tr_tensor_data(state), &advanced, sizeof advanced);
  return TR_OK;
}

static tr_status_t advance_variable(tr_call_t *call, uint64_t blocks, tr_philox_t *out_philox) {
  TR_TRY(check_algorithm(&call->inputs[1], TR_UNIMPLEMENTED));
  tr_object_t *resource = NULL;
  TR_TRY(tr_resources_find(call->context->resources, &call->inputs[0], &tr_variable_class, &resource));
  tr_variable_t *variable = (tr_variable_t *)resource;
  tr_lock(&variable->mutex);
  tr_status_t status = advance_locked(tr_call_memory(call), variable, blocks, out_philox);
  tr_unlock(&variable->mutex);
  tr_release(resource);
  return status;
}

tr_status_t tr_random_stream(tr_call_t *call, uint64_t blocks, tr_philox_t *out_philox) {
  const tr_random_op_t *op = call->def->data;
  tr_random_state_t *state = call->state;
  switch (op->source) {
    case TR_FROM_SEED: return read_seed(&call->inputs[op->source_input], out_philox);
    case TR_FROM_KEY: return read_key(&call->inputs[op->source_input], out_philox);
    case TR_FROM_VARIABLE: return advance_variable(call, blocks, out_philox);
    default: *out_philox = tr_generator_reserve(&state->generator, blocks); return TR_OK;
  }
}

tr_status_t tr_random_shape(const tr_call_t *call, int64_t out_dims[TR_MAX_RANK], tr_shape_t *out_shape) {
  const tr_random_op_t *op = call->def->data;
  const tr_tensor_t *shape = &call->inputs[op->shape_input];
  TR_REQUIRE(shape->rank == 1 && shape->count <= TR_MAX_RANK,
             "shape must be a vector of at most %d dimensions, not a tensor of shape %s", TR_MAX_RANK,
             TR_TENSOR_SHAPE_TEXT(shape));
  for (int i = 0; i < shape->count; i++) out_dims[i] = tr_tensor_int(shape, i);
  *out_shape = (tr_shape_t){(int)shape->count, out_dims};
  return TR_OK;
}

double tr_random_requested_count(const tr_call_t *call) {
  const tr_random_op_t *op = call->def->data;
  const tr_tensor_t *shape = &call->inputs[op->shape_input];
  double count = 1;
  for (int i = 0; i < TR_MIN(shape->count, TR_MAX_RANK); i++) count *= (double)tr_tensor_int(shape, i);
  return count;
}

static tr_status_t get_algorithm(tr_call_t *call) {
  call->outputs[call->output_count - 1] = tr_tensor_scalar(TR_INT32, &(int32_t){PHILOX});
  return TR_OK;
}

static tr_status_t output_vector(tr_call_t *call, int index, tr_dtype_t dtype, const void *elements, int64_t count) {
  TR_TRY(tr_call_output(call, index, dtype, TR_SHAPE(count)));
  memcpy(tr_tensor_data(&call->outputs[index]), elements, tr_tensor_bytes(&call->outputs[index]));
  return TR_OK;
}

static tr_status_t get_key_and_counter(tr_call_t *call) {
  tr_philox_t philox;
  TR_TRY(read_seed(&call->inputs[0], &philox));
  TR_TRY(output_vector(call, 0, TR_UINT64, &philox.key, 1));
  TR_TRY(output_vector(call, 1, TR_UINT64, philox.counter, 2));
  return call->output_count > 2 ? get_algorithm(call) : TR_OK;
}

static tr_status_t skip(tr_call_t *call) {
  const tr_tensor_t *delta = &call->inputs[2];
  TR_REQUIRE(delta->rank == 0, "delta must be a scalar, not %s", TR_TENSOR_SHAPE_TEXT(delta));
  tr_philox_t former;
  TR_TRY(advance_variable(call, (uint64_t)tr_tensor_int(delta, 0) * TR_BLOCKS_PER_OUTPUT, &former));
  return call->output_count ? output_vector(call, 0, TR_INT64, &former, STATE_ELEMENTS) : TR_OK;
}

const tr_kernel_def_t tr_random_source_kernels[] = {
    {"stateful StatelessRandomGetAlg() -> (alg: int32)", .compute = get_algorithm},
    {"StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64); Tseed: {int32, int64} = int64",
     .compute = get_key_and_counter},
    {"StatelessRandomGetKeyCounterAlg(seed: Tseed) -> (" TR_KEY_INPUTS "); Tseed: {int32, int64} = int64",
     .compute = get_key_and_counter},
    {"stateful RngSkip(resource: resource, algorithm: int64, delta: int64) -> ()", .compute = skip},
    {"stateful RngReadAndSkip(resource: resource, alg: int32, delta: uint64) -> (value: int64)", .compute = skip},
    {0},
};
