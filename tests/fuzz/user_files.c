// Targets for what users hand to the command and the library: models, attrs, and a scheduler's environment.
#include <stdlib.h>

#include "api/export.h"
#include "base/clock.h"
#include "cli/membership.h"
#include "device/cgroup.h"
#include "proto/model.pb-c.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"
#include "tests/support/graphs.h"
#include "tryst/tryst.h"

static const char model_graph[] =
    "x = Placeholder() dtype=float shape=(-1) @/job:worker\n"
    "v = VarHandleOp() dtype=float shape=() shared_name='v' @/job:ps\n"
    "read = ReadVariableOp(v) dtype=float\n"
    "y = Mul(x, read) T=float\n"
    "asset = Const() value=string:'words'\n"
    "prefix = Placeholder() dtype=string\n"
    "names = Const() value=string:['v']\n"
    "slices = Const() value=string:['']\n"
    "saved = RestoreV2(prefix, names, slices) dtypes=[float]\n"
    "restore = AssignVariableOp(v, saved) dtype=float\n"
    "save = SaveV2(prefix, names, slices, read) dtypes=[float]\n"
    "init = NoOp()\n";

static const char model_text[] =
    "saved_model_schema_version: 1 meta_graphs { meta_info_def { tags: 'serve' }"
    " saver_def { filename_tensor_name: 'prefix:0' save_tensor_name: 'save' restore_op_name: 'restore' version: V2 }"
    " collection_def { key: 'legacy_init_op' value { node_list { value: 'init' } } }"
    " collection_def { key: 'saved_model_assets' value { any_list { value { value: '\\n\\007\\n\\005asset\\022\\001w' "
    "} } } }"
    " asset_file_def { tensor_info { name: 'asset:0' } filename: 'words' }"
    " signature_def { key: 'serving_default' value {"
    "   inputs { key: 'in' value { name: 'x:0' dtype: DT_FLOAT tensor_shape { dim { size: -1 } } } }"
    "   outputs { key: 'out' value { composite_tensor { components { name: 'y:0' } } } }"
    "   outputs { key: 'sparse' value { coo_sparse { values_tensor_name: 'y:0' indices_tensor_name: 'y:0'"
    "     dense_shape_tensor_name: 'y:0' } } }"
    "   defaults { key: 'in' value { dtype: DT_FLOAT tensor_shape { dim { size: 1 } } float_val: 1 } } } } }";

static const char saving_graph[] =
    "prefix = Const() value=string:'variables/variables'\n"
    "names = Const() value=string:['v']\n"
    "slices = Const() value=string:['']\n"
    "v = Const() value=float:2\n"
    "save = SaveV2(prefix, names, slices, v) dtypes=[float]\n";

enum { SAVED_MODEL, META_GRAPH, PLAIN_GRAPH, MODEL_FORMS };

static tr_status_t load_model(tr_str_t input) {
  static const char *const paths[MODEL_FORMS] = {"saved_model.pb", "variables/variables.meta", "graph.pb"};
  static bool has_variables;
  TR_AUTO_ARENA arena = {0};
  if (!has_variables) fuzz_require(fuzz_run_graph(test_graph_def(&arena, saving_graph), 60 * TR_SECOND, NULL));
  has_variables = true;
  const char *path = paths[fuzz_take_variant(&input, MODEL_FORMS)];
  fuzz_write_file(path, input);
  tryst_graph_t *graph;
  TR_TRY(tryst_graph_load(path, NULL, &graph));
  tr_status_t status = TR_OK;
  for (int draws = 0; !status && draws < 2; draws++) {
    char *text = NULL;
    status = tryst_graph_describe(graph, draws ? TRYST_LIST("dot", "cluster=ps=a:1;worker=b:1") : NULL, &text);
    tryst_free(text);
  }
  if (!status) status = tryst_graph_save(graph, "with_values.pb");
  if (!status && path == paths[SAVED_MODEL]) tr_status_free(tr_graph_check_export(graph, "exported"));
  tryst_graph_destroy(graph);
  return status;
}

static const ProtobufCMessageDescriptor *model_type(uint8_t variant) {
  return variant % MODEL_FORMS == SAVED_MODEL  ? &tensorflow__saved_model__descriptor
         : variant % MODEL_FORMS == META_GRAPH ? &tensorflow__meta_graph_def__descriptor
                                               : &tensorflow__graph_def__descriptor;
}

static void seed_models(fuzz_seeds_t *seeds) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__SavedModel *model = fuzz_parse_text(model_type(SAVED_MODEL), model_text, &arena);
  model->meta_graphs[0]->graph_def = test_graph_def(&arena, model_graph);
  fuzz_seed_message(seeds, SAVED_MODEL, model);
  fuzz_seed_message(seeds, META_GRAPH, model->meta_graphs[0]);
  fuzz_seed_message(seeds, PLAIN_GRAPH, model->meta_graphs[0]->graph_def);
}

const fuzz_target_t fuzz_model = {"model", load_model, seed_models, model_type, .has_variants = true};

enum { MAX_LINES = 8 };

// Gives a list that ends with NULL, and lives in `arena`.
static const char **split_lines(tr_str_t text, tr_arena_t *arena) {
  const char **lines = TR_ARENA_NEW(arena, const char *, MAX_LINES + 1);
  for (int i = 0; i < MAX_LINES && text.size; i++) lines[i] = tr_arena_strdup(arena, tr_str_split(&text, '\n'));
  return lines;
}

// The input is an op's name, and then its attrs, one to a line.
static tr_status_t add_node(tr_str_t input) {
  static tryst_graph_t *graph;
  static int node_count;
  if (node_count++ % 1000 == 0) {  // A graph takes long to make.
    tryst_graph_destroy(graph);
    fuzz_require(tryst_graph_create(NULL, &graph));
  }
  TR_AUTO_ARENA arena = {0};
  const char *op = tr_arena_strdup(&arena, tr_str_split(&input, '\n'));
  return tryst_graph_add(graph, tr_arena_printf(&arena, "n%d", node_count), op, NULL, split_lines(input, &arena), NULL);
}

static void seed_nodes(fuzz_seeds_t *seeds) {
  fuzz_seed(seeds, FUZZ_NO_VARIANT, tr_str("Const\ndtype=float\nvalue=[[1, 2.5]]"));
  fuzz_seed(seeds, FUZZ_NO_VARIANT, tr_str("VarHandleOp\ndtype=int32\nshape=[?, 2]\nallowed_devices=[a, 'b c']"));
  fuzz_seed(seeds, FUZZ_NO_VARIANT, tr_str("FIFOQueueV2\ncomponent_types=[bool, half]\nshapes=[[], [3]]\ncapacity=-1"));
}

const fuzz_target_t fuzz_attrs = {"attrs", add_node, .seed = seed_nodes};

enum { TF_CONFIG, SLURM, CGROUP, ENVIRONMENT_COUNT };

// The input is what each file of limits holds, a '|', and the process's groups. Those cannot leave the sandbox.
static tr_status_t read_cgroups(tr_str_t input) {
  TR_REQUIRE(!input.size || !memmem(input.data, input.size, "..", 2), "a group lies outside the root");
  tr_str_t limit = tr_str_split(&input, '|');
  const char *names[] = {"memory.max", "cpu.max", "memory.stat", "cpu.cfs_quota_us", "cpu.cfs_period_us"};
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) fuzz_write_file(names[i], limit);
  fuzz_write_file("groups", input);
  tr_cgroup_limits_t limits = tr_cgroup_limits("groups", ".");
  if (limits.memory <= 0 || limits.cores <= 0) abort();
  return TR_OK;
}

// For Slurm, the input is the values of its variables and then flags, one to a line.
static tr_status_t read_environment(tr_str_t input) {
  static const char *const variables[] = {"SLURM_STEP_NODELIST", "SLURM_STEP_TASKS_PER_NODE", "SLURM_PROCID",
                                          "SLURM_JOB_NODELIST", "SLURM_TASKS_PER_NODE"};
  size_t variant = fuzz_take_variant(&input, ENVIRONMENT_COUNT);
  if (variant == CGROUP) return read_cgroups(input);
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_AUTO_MEMBERSHIP membership = {0};
  if (variant == TF_CONFIG) return tr_tf_config_read(tr_arena_strdup(&arena, input), true, &membership.assignment);
  for (size_t i = 0; i < TR_COUNT_OF(variables); i++) {
    tr_str_t value = tr_str_split(&input, '\n');
    putenv(tr_arena_printf(&arena, "%s=%.*s", variables[i], TR_STR_ARGS(value)));
  }
  tr_status_t status =
      tr_arguments_from_options(TR_FLAG_TABLES(tr_cluster_flags), split_lines(input, &arena), &arguments);
  if (!status) status = tr_slurm_read(&arguments, true, &membership.assignment);
  for (size_t i = 0; i < TR_COUNT_OF(variables); i++) unsetenv(variables[i]);
  return status;
}

static void seed_environments(fuzz_seeds_t *seeds) {
  fuzz_seed(seeds, CGROUP, tr_str("200000 100000\n|2:cpu,cpuacct:/a/b\n0::/c\n"));
  fuzz_seed(
      seeds, TF_CONFIG,
      tr_str("{\"cluster\":{\"ps\":[\"a:1\"],\"worker\":{\"3\":\"b:2\"}},\"task\":{\"type\":\"ps\",\"index\":0}}"));
  fuzz_seed(
      seeds, SLURM,
      tr_str(
          "r[1-2]n[09-10,7],login\n2(x6),1\n3\nr[1-2]n[07-10,7],login\n2(x6),1\nslurm-jobs=ps=2,worker\nslurm-port=7"));
}

const fuzz_target_t fuzz_environment = {"environment", read_environment, seed_environments, .has_variants = true};
