#include "base/alloc.h"
#include "kernels/math/driver.h"
#include "kernels/math/family.h"
#include "tests/support/support.h"

static tr_env_t env;

enum { MAX_INPUTS = 7000, MAX_INSTRUCTIONS = 20000 };

typedef struct {
  tr_dtype_t dtype;
  int input_count;
  tr_tensor_t inputs[MAX_INPUTS];
  size_t count;
  ProtobufCBinaryData op_names[MAX_INSTRUCTIONS];
  int64_t operands[2 * MAX_INSTRUCTIONS];
  size_t operand_count;
  tr_context_t context;
} program_t;

static program_t *program_create(tr_dtype_t dtype) {
  program_t *program = TR_NEW(program_t);
  program->dtype = dtype;
  program->context.max_shard_threads = 3;
  assert_ok(tr_env_init(&env));
  assert_ok(tr_device_create(&env, (tr_device_options_t){.stream_count = 3}, &program->context.device));
  return program;
}

static void program_clear(program_t *program) {
  while (program->input_count) tr_tensor_release(&program->inputs[--program->input_count]);
  program->count = 0;
  program->operand_count = 0;
}

static void program_destroy(program_t *program) {
  program_clear(program);
  tr_device_destroy(program->context.device);
  tr_env_deinit(&env);
  tr_free(program);
}

static void add_input(program_t *program, tr_shape_t shape, uint64_t *seed) {
  tr_tensor_t *input = &program->inputs[program->input_count++];
  assert_ok(tr_tensor_create(NULL, program->dtype, shape, input));
  for (int64_t i = 0; i < input->count; i++) {
    double value = test_random(seed, 4001) / 1000.0 - 2;
    if (program->dtype == TR_FLOAT) ((float *)tr_tensor_data(input))[i] = (float)value;
    if (program->dtype == TR_DOUBLE) ((double *)tr_tensor_data(input))[i] = value;
  }
}

static void add_instruction(program_t *program, const char *op_name, int64_t first, int64_t second) {
  program->op_names[program->count++] = tr_bytes_of_str(tr_str(op_name));
  program->operands[program->operand_count++] = first;
  program->operands[program->operand_count++] = second;
}

// Every other input is a copy that the kernel owns, and so may overwrite.
static tr_status_t compute_fused(program_t *program, void *state, tr_tensor_t *out_result) {
  tr_tensor_t inputs[MAX_INPUTS] = {0};
  for (int k = 0; k < program->input_count; k += 2) tr_tensor_share(&program->inputs[k], &inputs[k]);
  tr_status_t status = TR_OK;
  for (int k = 1; k < program->input_count && !status; k += 2)
    status = tr_tensor_clone(NULL, &program->inputs[k], &inputs[k]);
  tr_call_t call = {inputs, out_result, program->input_count, 1, .state = state, .context = &program->context};
  if (!status) status = tr_fused_kernels->compute(&call);
  for (int k = 0; k < program->input_count; k++) tr_tensor_release(&inputs[k]);
  return status;
}

static tr_status_t run_fused(program_t *program, tr_tensor_t *out_result) {
  tr_attr_list_t op_names = {.n_s = program->count, .s = program->op_names};
  tr_attr_list_t operands = {.n_i = program->operand_count, .i = program->operands};
  tr_attr_entry_t *attrs[] = {
      &(tr_attr_entry_t){.key = "T", .value = &(tr_attr_t){.type = (int)program->dtype}},
      &(tr_attr_entry_t){.key = "op_names", .value = &(tr_attr_t){.value_case = TR_ATTR_KIND(LIST), .list = &op_names}},
      &(tr_attr_entry_t){.key = "operands", .value = &(tr_attr_t){.value_case = TR_ATTR_KIND(LIST), .list = &operands}},
  };
  tr_node_t node = {.inputs.count = program->input_count, .attrs = {attrs, TR_COUNT_OF(attrs), 0}};
  const tr_kernel_def_t *def = tr_fused_kernels;
  TR_AUTO_FREE void *state = tr_alloc_array(1, def->state_size);
  if (!state) return tr_out_of_memory();
  tr_status_t status = def->create(&(tr_setup_t){.node = &node, .device = program->context.device}, state);
  if (!status) status = compute_fused(program, state, out_result);
  def->destroy(state);
  return status;
}

static tr_status_t run_separately(program_t *program, tr_tensor_t *out_result) {
  TR_AUTO_FREE tr_tensor_t *values = tr_alloc_array(program->input_count + program->count, sizeof *values);
  int count = 0;
  for (; count < program->input_count; count++) tr_tensor_share(&program->inputs[count], &values[count]);
  tr_status_t status = TR_OK;
  for (size_t i = 0; i < program->count && !status; i++) {
    tr_elementwise_t op;
    assert_ok(
        tr_elementwise_init(&op, program->context.device->isa, (char *)program->op_names[i].data, program->dtype));
    tr_tensor_t operands[2];
    for (int k = 0; k < op.loop.arity; k++) tr_tensor_share(&values[program->operands[2 * i + k]], &operands[k]);
    tr_call_t call = {operands, &values[count++], op.loop.arity, 1, .state = &op, .context = &program->context};
    status = op.loop.arity == 1 ? tr_unary_compute(&call) : tr_binary_compute(&call);
    for (int k = 0; k < op.loop.arity; k++) tr_tensor_release(&operands[k]);
  }
  tr_tensor_move(&values[count - 1], out_result);
  while (count) tr_tensor_release(&values[--count]);
  return status;
}

// Returns whether both succeeded. All NaNs count as one value.
static bool assert_fusing_changes_nothing(program_t *program) {
  TR_AUTO_TENSOR got = {0};
  TR_AUTO_TENSOR wanted = {0};
  tr_status_t status = run_fused(program, &got);
  tr_status_t wanted_status = run_separately(program, &wanted);
  if (wanted_status) {
    assert_fails(status, tr_status_code(wanted_status), tr_status_message(wanted_status));
    tr_status_free(wanted_status);
    return false;
  }
  assert_ok(status);
  assert_true(got.dtype == wanted.dtype && tr_shape_equal(tr_tensor_shape(&got), tr_tensor_shape(&wanted)));
  for (int64_t i = 0; i < got.count; i++) {
    double pair[] = {tr_tensor_real(&got, i), tr_tensor_real(&wanted, i)};
    if (pair[0] == pair[0] || pair[1] == pair[1]) assert_memory_equal(&pair[0], &pair[1], sizeof(double));
  }
  return true;
}

// Mostly takes the oldest value that is still unused, so that most programs have none left over.
static void add_random_instructions(program_t *program, uint64_t *seed) {
  static const char *const unary[] = {"Neg", "Square", "Tanh", "Relu", "Sigmoid", "Abs", "Floor", "Erf"};
  static const char *const binary[] = {"AddV2",   "Sub",      "Mul",      "RealDiv", "Maximum",
                                       "Minimum", "FloorMod", "ReluGrad", "TanhGrad"};
  int unused = 0;
  for (int known = program->input_count; known == program->input_count || unused < known - 1 || test_random(seed, 4);
       known++) {
    int first = unused++;
    if (test_random(seed, 4) == 0) {
      add_instruction(program, unary[test_random(seed, TR_COUNT_OF(unary))], first, -1);
      continue;
    }
    int second = unused < known && test_random(seed, 2) ? unused++ : (int)test_random(seed, known);
    bool swaps = test_random(seed, 2);
    add_instruction(program, binary[test_random(seed, TR_COUNT_OF(binary))], swaps ? second : first,
                    swaps ? first : second);
    if (test_random(seed, 50) == 0) break;
  }
}

static void random_programs_give_the_bits_and_errors_of_separate_ops(TR_UNUSED void **state) {
  tr_shape_t shapes[] = {TR_SCALAR,      TR_SHAPE(1),    TR_SHAPE(3),    TR_SHAPE(64),           TR_SHAPE(0, 3),
                         TR_SHAPE(5, 1), TR_SHAPE(5, 3), TR_SHAPE(3001), TR_SHAPE(2, 1, 2, 5, 3)};
  uint64_t seed = 1;
  int successes = 0;
  program_t *program = program_create(TR_FLOAT);
  for (int round = 0; round < 3000; round++) {
    program->dtype = round % 2 ? TR_FLOAT : TR_DOUBLE;
    tr_shape_t usual = round % 300 < 2 ? TR_SHAPE(100003) : shapes[test_random(&seed, TR_COUNT_OF(shapes))];
    for (int k = (int)test_random(&seed, 5); k >= 0; k--) {
      uint32_t kind = test_random(&seed, 10);
      add_input(program, kind > 2 ? usual : shapes[kind ? 0 : test_random(&seed, 7)], &seed);
    }
    add_random_instructions(program, &seed);
    successes += assert_fusing_changes_nothing(program);
    program_clear(program);
  }
  assert_in_range(successes, 1500, 2900);
  program_destroy(program);
}

// Squares every input first, so that all the squares are alive at once.
static void add_sum_of_squares(program_t *program, int count, tr_shape_t shape) {
  uint64_t seed = 2;
  for (int k = 0; k < count; k++) add_input(program, shape, &seed);
  for (int k = 0; k < count; k++) add_instruction(program, "Square", k, -1);
  for (int k = 1; k < count; k++) add_instruction(program, "AddV2", k == 1 ? count : 2 * count + k - 2, count + k);
}

static void thousands_of_values_may_be_alive_at_once(TR_UNUSED void **state) {
  program_t *program = program_create(TR_FLOAT);
  tr_shape_t shapes[] = {TR_SCALAR, TR_SHAPE(100)};
  for (size_t i = 0; i < TR_COUNT_OF(shapes); i++) {
    add_sum_of_squares(program, MAX_INPUTS, shapes[i]);
    assert_true(assert_fusing_changes_nothing(program));
    program_clear(program);
  }
  program_destroy(program);
}

static void running_out_of_memory_anywhere_is_an_error(TR_UNUSED void **state) {
  program_t *program = program_create(TR_DOUBLE);
  add_sum_of_squares(program, 100, TR_SHAPE(40));
  for (int is_broadcast = 0; is_broadcast < 2; is_broadcast++) {
    if (is_broadcast) assert_ok(tr_tensor_reshape(program->inputs, TR_SHAPE(40, 1)));
    for (long count = 0, has_failed = true; has_failed; count++) {
      TR_AUTO_TENSOR result = {0};
      test_fail_allocation_after(count);
      tr_status_t status = run_fused(program, &result);
      has_failed = test_allocation_has_failed();
      test_fail_allocation_after(-1);
      assert_fails(status, has_failed ? TR_RESOURCE_EXHAUSTED : TR_CODE_OK, "");
    }
  }
  program_destroy(program);
}

static void malformed_programs_are_refused(TR_UNUSED void **state) {
  static const struct {
    const char *op_name;
    int64_t first, second;
    tr_code_t code;
    const char *text;
  } cases[] = {
      {"Mul", 0, 1, TR_INVALID_ARGUMENT, "instruction 0: operand 1 is not in [0, 1)"},
      {"Mul", 0, -1, TR_INVALID_ARGUMENT, "operand -1"},
      {"Mul", INT64_C(1) << 32, 0, TR_INVALID_ARGUMENT, "operand 4294967296"},
      {"Neg", 0, 0, TR_INVALID_ARGUMENT, "must be -1"},
      {"Less", 0, 0, TR_INVALID_ARGUMENT, "from T to T"},
      {"ClipByValue", 0, 0, TR_INVALID_ARGUMENT, "unary or binary"},
      {"LeakyRelu", 0, -1, TR_INVALID_ARGUMENT, "needs an attr"},
      {"", 0, 0, TR_INVALID_ARGUMENT, "not an op"},
      {"MatMul", 0, 0, TR_UNIMPLEMENTED, "MatMul"},
  };
  program_t *program = program_create(TR_FLOAT);
  TR_AUTO_TENSOR result = {0};
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
    program_clear(program);
    add_input(program, TR_SCALAR, &(uint64_t){1});
    assert_fails(run_fused(program, &result), TR_INVALID_ARGUMENT, "there must be an op");
    add_instruction(program, cases[i].op_name, cases[i].first, cases[i].second);
    assert_fails(run_fused(program, &result), cases[i].code, cases[i].text);
  }
  program->operand_count--;
  assert_fails(run_fused(program, &result), TR_INVALID_ARGUMENT, "two operands for each");
  program_destroy(program);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(random_programs_give_the_bits_and_errors_of_separate_ops),
      leak_checked_test(thousands_of_values_may_be_alive_at_once),
      leak_checked_test(running_out_of_memory_anywhere_is_an_error),
      leak_checked_test(malformed_programs_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
