// The loader on its own, with small files in text form. tests/tf/test_saved_files.py loads what TensorFlow writes.
#include "graph/model/load.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "graph/model/node_defs.h"
#include "io/checkpoint/bundle.h"
#include "proto/model.pb-c.h"
#include "proto/text_format.h"
#include "tests/io/files/scratch.h"

#define AUTO_MODEL TR_CLEANUP(tr_model_deinit) tr_model_t

#define STRINGS(name, text)                                                                                      \
  "node { name: '" name "' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_STRING string_val: '" text \
  "' } } } }"

#define GRAPH "node { name: 'x' op: 'Placeholder' } node { name: 'y' op: 'Neg' input: 'x' }"

// clang-format off
static const char saved_model[] =
    "meta_graphs { meta_info_def { tags: ['train', 'cpu'] } graph_def { " GRAPH " } }"
    "meta_graphs {"
    "  meta_info_def { tags: 'serve' }"
    "  graph_def { " GRAPH STRINGS("file", "") STRINGS("names", "v") STRINGS("slices", "") STRINGS("words", "old.txt")
    "    node { name: 'v' op: 'VariableV2' }"
    "    node { name: 'read' op: 'RestoreV2' input: ['file', 'names', 'slices']"
    "           attr { key: 'dtypes' value { list { type: DT_INT32 } } } }"
    "    node { name: 'restore' op: 'Assign' input: ['v', 'read'] }"
    "    node { name: 'fill_tables' op: 'NoOp' }"
    "  }"
    "  saver_def { filename_tensor_name: 'file:0' restore_op_name: 'restore' }"
    "  collection_def { key: 'table_initializer' value { node_list { value: 'fill_tables' } } }"
    "  asset_file_def { tensor_info { name: 'words:0' } filename: 'words.txt' }"
    "  signature_def { key: 'serving_default' value { inputs { key: 'in' value { name: 'x:0' dtype: DT_FLOAT } } } }"
    "  signature_def { key: 'other' value { outputs { key: 'out' value { name: 'y:0' } } } }"
    "}";
// clang-format on

static const tr_ops_t no_ops;

static tr_status_t load(tr_model_t *model, const char *path, tr_model_options_t options) {
  TR_TRY(tr_model_init(model, &no_ops));
  return tr_model_load(model, path, options);
}

static tr_status_t try_loading(const char *path, tr_model_options_t options) {
  AUTO_MODEL model;
  return load(&model, path, options);
}

// The checkpoint's one variable is 7.
static void write_saved_model(void) {
  assert_int_equal(mkdir("model", 0700), 0);
  test_write_file("model/saved_model.pbtxt", tr_str(saved_model));
  TR_AUTO_TENSOR value = {0};
  assert_ok(tr_tensor_create(NULL, TR_INT32, TR_SCALAR, &value));
  *(int32_t *)tr_tensor_data(&value) = 7;
  tr_bundle_item_t item = {tr_str("v"), tr_str(""), &value};
  assert_ok(tr_bundle_write(&(tr_files_t){0}, tr_str("model/variables/variables"), &item, 1));
}

static const Tensorflow__NodeDef *node_named(const tr_model_t *model, const char *name) {
  Tensorflow__NodeDef *def;
  assert_ok(tr_model_find_node(model, name, &def, &(int32_t){0}));
  return def;
}

static const Tensorflow__TensorProto *value_of(const tr_model_t *model, const char *constant) {
  return tr_def_attr(node_named(model, constant), "value", TR_ATTR_KIND(TENSOR))->tensor;
}

static void assert_absolute_path(tr_str_t path, const char *ending) {
  assert_true(path.size > strlen(ending) && path.data[0] == '/');
  assert_memory_equal(path.data + path.size - strlen(ending), ending, strlen(ending));
}

static void the_format_is_told_from_the_contents(TR_UNUSED void **state) {
  const struct {
    const ProtobufCMessageDescriptor *type;
    const char *text;
    tr_model_format_t format;
  } files[] = {
      {&tensorflow__graph_def__descriptor, GRAPH, TR_MODEL_GRAPH_DEF},
      {&tensorflow__meta_graph_def__descriptor, "graph_def { " GRAPH " }", TR_MODEL_META_GRAPH},
      {&tensorflow__saved_model__descriptor, "meta_graphs { graph_def { " GRAPH " } }", TR_MODEL_SAVED_MODEL},
  };
  for (size_t i = 0; i < TR_COUNT_OF(files); i++) {
    TR_AUTO_ARENA arena = {0};
    TR_AUTO_BUF binary = {0};
    void *message;
    assert_ok(tr_message_parse_text(files[i].type, tr_str(files[i].text), &arena, &message));
    tr_message_pack(message, &binary);
    for (int is_binary = 0; is_binary < 2; is_binary++) {
      test_write_file("file", is_binary ? tr_buf_str(&binary) : tr_str(files[i].text));
      AUTO_MODEL model;
      assert_ok(load(&model, "file", (tr_model_options_t){0}));
      assert_int_equal(model.format, files[i].format);
      assert_string_equal(node_named(&model, "y")->op, "Neg");
    }
  }
  test_write_file("file", tr_str("PK\3\4"));
  assert_fails(try_loading("file", (tr_model_options_t){0}), TR_INVALID_ARGUMENT, "file: this is a zip archive");
}

static void the_checkpoint_and_the_assets_get_their_paths(TR_UNUSED void **state) {
  write_saved_model();
  AUTO_MODEL model;
  assert_ok(load(&model, "model", (tr_model_options_t){0}));
  assert_int_equal(model.setup_nodes.count, 1);
  assert_string_equal(model.setup_nodes.items[0], "fill_tables");
  assert_string_equal(model.saver.restore_op, "restore");
  assert_absolute_path(tr_str(model.saver.checkpoint), "/model/variables/variables");
  assert_absolute_path(tr_str_of_bytes(value_of(&model, "words")->string_val[0]), "/model/assets/words.txt");
}

static void only_tasks_that_share_the_files_may_have_a_checkpoint_that_the_loader_lacks(TR_UNUSED void **state) {
  write_saved_model();
  assert_int_equal(unlink("model/variables/variables.index"), 0);
  assert_ok(try_loading("model", (tr_model_options_t){.has_shared_files = true}));
  assert_fails(try_loading("model", (tr_model_options_t){0}), TR_NOT_FOUND, "variables.index");
}

static void a_model_that_is_saved_again_has_changed(TR_UNUSED void **state) {
  write_saved_model();
  AUTO_MODEL model;
  assert_ok(load(&model, "model", (tr_model_options_t){0}));
  assert_ok(tr_model_check_unchanged(&model));
  test_write_file("new", tr_str(saved_model));
  assert_int_equal(rename("new", "model/saved_model.pbtxt"), 0);
  assert_fails(tr_model_check_unchanged(&model), TR_FAILED_PRECONDITION, "saved_model.pbtxt' has been replaced");
}

static void options_choose_the_graph_and_the_signature(TR_UNUSED void **state) {
  write_saved_model();
  AUTO_MODEL by_default;
  assert_ok(load(&by_default, "model", (tr_model_options_t){0}));
  assert_string_equal(tr_tensor_infos_find(&by_default.signature.inputs, "in")->tensor, "x:0");
  assert_null(tr_tensor_infos_find(&by_default.signature.outputs, "out"));
  AUTO_MODEL other;
  assert_ok(load(&other, "model", (tr_model_options_t){.signature = "other"}));
  assert_string_equal(tr_tensor_infos_find(&other.signature.outputs, "out")->tensor, "y:0");
  AUTO_MODEL training;
  assert_ok(load(&training, "model", (tr_model_options_t){.tags = "cpu,train"}));
  assert_int_equal(training.def->n_node, 2);
}

static void errors_list_the_choices_under_the_callers_name_for_the_option(TR_UNUSED void **state) {
  write_saved_model();
  assert_fails(try_loading("model", (tr_model_options_t){.tags = "train"}), TR_NOT_FOUND,
               "; tags takes 'train,cpu' 'serve'");
  assert_fails(try_loading("model", (tr_model_options_t){.signature = "none", .names.signature = "-s"}), TR_NOT_FOUND,
               "; -s takes 'other' 'serving_default'");
}

static void any_allocation_may_fail(TR_UNUSED void **state) {
  write_saved_model();
  for (long count = 0;; count++) {
    test_fail_allocation_after(count);
    tr_status_t status = try_loading("model", (tr_model_options_t){0});
    bool has_failed = test_allocation_has_failed();
    test_fail_allocation_after(-1);
    if (!has_failed) {
      assert_ok(status);
      return;
    }
    if (status) assert_fails(status, TR_RESOURCE_EXHAUSTED, "");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(the_format_is_told_from_the_contents),
      scratch_test(the_checkpoint_and_the_assets_get_their_paths),
      scratch_test(only_tasks_that_share_the_files_may_have_a_checkpoint_that_the_loader_lacks),
      scratch_test(a_model_that_is_saved_again_has_changed),
      scratch_test(options_choose_the_graph_and_the_signature),
      scratch_test(errors_list_the_choices_under_the_callers_name_for_the_option),
      scratch_test(any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
