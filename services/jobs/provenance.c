#include "services/jobs/provenance.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "graph/graph_def.h"
#include "graph/model/model_files.h"
#include "proto/canonical.h"
#include "services/jobs/effects.h"
#include "tensor/elements.h"
#include "tensor/literal.h"
#include "third_party/farmhash_shim.h"

enum { MAX_QUOTED_ELEMENTS = 8, MAX_QUOTED_SIZE = 200, MAX_LISTED_DIFFERENCES = 5 };

static uint64_t fingerprint(tr_str_t bytes) { return farmhash_fingerprint64(bytes.data, bytes.size); }

static uint64_t combine(uint64_t first, uint64_t second) {
  uint64_t pair[] = {first, second};
  return fingerprint(TR_KEY_OF(pair));
}

static tr_status_t add_fingerprint(void *message, uint64_t *sum) {
  TR_AUTO_BUF bytes = {0};
  tr_message_pack_canonical(message, &bytes);
  *sum += fingerprint(tr_buf_str(&bytes));
  return tr_buf_status(&bytes);
}

// A call's `config_proto` is left out. It has no effect, and holds maps in whichever order they were serialized.
static tr_status_t fingerprint_node(const Tensorflow__NodeDef *node, uint64_t *out_fingerprint) {
  uint64_t ordered = combine(fingerprint(tr_str(node->name)), fingerprint(tr_str(node->op)));
  ordered = combine(ordered, fingerprint(tr_str(node->device)));
  uint64_t unordered = 0;
  for (size_t i = 0; i < node->n_input; i++) {
    uint64_t input = fingerprint(tr_str(node->input[i]));
    if (*node->input[i] == '^') {
      unordered += input;
    } else {
      ordered = combine(ordered, input);
    }
  }
  for (size_t i = 0; i < node->n_attr; i++) {
    if (strcmp(node->attr[i]->key, "config_proto") != 0) TR_TRY(add_fingerprint(node->attr[i], &unordered));
  }
  *out_fingerprint = combine(ordered, unordered);
  return TR_OK;
}

static uint64_t fingerprint_arguments(Tensorflow__OpDef__ArgDef *const *arguments, size_t count) {
  uint64_t result = 0;
  for (size_t i = 0; i < count; i++)
    result = combine(result, combine(fingerprint(tr_str(arguments[i]->name)), (uint64_t)arguments[i]->type));
  return result;
}

static tr_status_t fingerprint_function(const Tensorflow__FunctionDef *function, uint64_t *out_fingerprint) {
  const Tensorflow__OpDef *signature = function->signature;
  uint64_t sum = combine(fingerprint_arguments(signature->input_arg, signature->n_input_arg),
                         fingerprint_arguments(signature->output_arg, signature->n_output_arg));
  for (size_t i = 0; i < signature->n_attr; i++) TR_TRY(add_fingerprint(signature->attr[i], &sum));
  for (size_t i = 0; i < function->n_ret; i++) TR_TRY(add_fingerprint(function->ret[i], &sum));
  for (size_t i = 0; i < function->n_control_ret; i++) TR_TRY(add_fingerprint(function->control_ret[i], &sum));
  for (size_t i = 0; i < function->n_node_def; i++) {
    uint64_t node = 0;
    TR_TRY(fingerprint_node(function->node_def[i], &node));
    sum += node;
  }
  *out_fingerprint = sum;
  return TR_OK;
}

static void add_fact(tr_provenance_t *provenance, const char *kind, const char *name, const char *value,
                     bool is_readable) {
  const char *subject = tr_fact_subject(provenance->arena, kind, name);
  TR_PUSH(provenance->arena, &provenance->facts, (tr_fact_t){subject, value, is_readable});
}

static void add_digest(tr_provenance_t *provenance, const char *kind, const char *name, uint64_t digest) {
  add_fact(provenance, kind, name, tr_arena_printf(provenance->arena, "%016" PRIx64, digest), false);
}

tr_status_t tr_provenance_add_graph(tr_provenance_t *provenance, Tensorflow__GraphDef *graph) {
  uint64_t digest = 0;
  for (size_t i = 0; i < graph->n_node; i++) {
    TR_TRY(fingerprint_node(graph->node[i], &digest));
    add_digest(provenance, "node", graph->node[i]->name, digest);
  }
  const Tensorflow__FunctionDefLibrary *library = graph->library;
  for (size_t i = 0; library && i < library->n_function; i++) {
    if (!library->function[i]->signature) continue;  // The session refuses it.
    TR_TRY(fingerprint_function(library->function[i], &digest));
    add_digest(provenance, "function", library->function[i]->signature->name, digest);
  }
  for (size_t i = 0; library && i < library->n_gradient; i++)
    add_fact(provenance, "gradient of", library->gradient[i]->function_name, library->gradient[i]->gradient_func, true);
  return TR_OK;
}

typedef struct {
  const tr_files_t *files;
  uint64_t digest;
} weights_t;

static tr_status_t add_piece(void *context, TR_UNUSED uint64_t offset, tr_str_t piece) {
  weights_t *weights = context;
  weights->digest = combine(weights->digest, fingerprint(piece));
  return TR_OK;
}

// An index has the checksum of each tensor, so the data files need not be read. The older format has no index.
static tr_status_t add_weights_file(void *context, const tr_path_t *path, const char *name) {
  enum { PIECE_SIZE = 1 << 20 };  // The digest depends on it.
  if (strstr(name, ".data-")) return TR_OK;
  return tr_model_file_read(((weights_t *)context)->files, path, PIECE_SIZE, add_piece, context);
}

tr_status_t tr_provenance_add_weights(tr_provenance_t *provenance, const tr_files_t *files, const char *prefix) {
  weights_t weights = {.files = files};
  TR_TRY(tr_model_visit_checkpoint(files, prefix, (tr_file_visitor_t){add_weights_file, &weights}));
  add_digest(provenance, "the model's checkpoint", "variables", weights.digest);
  return TR_OK;
}

void tr_provenance_add_shared_weights(tr_provenance_t *provenance, const char *prefix) {
  add_fact(provenance, "the model's checkpoint", "variables", prefix, true);
}

static uint64_t fingerprint_tensor(const tr_tensor_t *tensor) {
  uint64_t result = fingerprint(tr_str(TR_TENSOR_SHAPE_TEXT(tensor)));
  if (tensor->dtype != TR_STRING)
    return combine(result, fingerprint((tr_str_t){tr_tensor_data(tensor), tr_tensor_bytes(tensor)}));
  for (int64_t i = 0; i < tensor->count; i++) result = combine(result, fingerprint(tr_tensor_string(tensor, i)));
  return result;
}

// Leaves the quote empty unless the value is short.
static tr_status_t quote_value(const tr_tensor_t *value, char out_quote[MAX_QUOTED_SIZE]) {
  TR_AUTO_BUF text = {0};
  if (value->count <= MAX_QUOTED_ELEMENTS && value->count) tr_literal_format(value, &text);
  snprintf(out_quote, MAX_QUOTED_SIZE, "%.*s", text.size < MAX_QUOTED_SIZE ? (int)text.size : 0,
           tr_buf_str(&text).data);
  return tr_buf_status(&text);
}

static tr_status_t add_feed(tr_provenance_t *provenance, const char *name, const tr_tensor_t *value) {
  TR_REQUIRE(tr_dtype_in(value->dtype, TR_STORABLE_DTYPES), "feed %s holds neither numbers nor strings", name);
  int32_t port;
  tr_str_t node = tr_tensor_name_split(name, &port);
  const char *tensor = port ? name : tr_arena_strdup(provenance->arena, node);
  char quote[MAX_QUOTED_SIZE];
  TR_TRY(quote_value(value, quote));
  if (*quote) {
    add_fact(provenance, "feed", tensor, tr_arena_strdup(provenance->arena, tr_str(quote)), true);
  } else {
    add_digest(provenance, "feed", tensor, fingerprint_tensor(value));
  }
  return TR_OK;
}

// "train", "train:0" and "^train" all name one node.
static const char *node_of_target(tr_arena_t *arena, const char *target) {
  return tr_arena_strdup(arena, tr_tensor_name_split(target + (*target == '^'), &(int32_t){0}));
}

// Adds the state-changing nodes that run only because of a report. A report that only reads does not affect a
// checkpoint.
static tr_status_t add_effects_of_reports(tr_provenance_t *provenance, const tr_session_t *session,
                                          const tr_signature_t *step) {
  tr_graph_t without_reports;
  tr_graph_t with_reports;
  TR_TRY(tr_session_extract(session, &(tr_signature_t){step->feeds, .targets = step->targets}, provenance->arena,
                            &without_reports));
  TR_TRY(tr_session_extract(session, step, provenance->arena, &with_reports));
  tr_index_t run_anyway = {0};
  tr_graph_index_names(&without_reports, 0, &run_anyway);
  for (int32_t id = 0; id < with_reports.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&with_reports, id);
    if (tr_index_get(&run_anyway, tr_str(node->name)) < 0 && tr_node_effect(node).changes)
      add_fact(provenance, "a report's side effect", node->name, "", false);
  }
  return TR_OK;
}

static int compare_facts(const void *left, const void *right) {
  const tr_fact_t *a = left;
  const tr_fact_t *b = right;
  int order = strcmp(a->subject, b->subject);
  return order ? order : strcmp(a->value, b->value);
}

tr_status_t tr_provenance_add_run(tr_provenance_t *provenance, const Tryst__V1__JobSpec *spec,
                                  const tr_session_t *session, const tr_signature_t *step, const tr_tensor_t *feeds) {
  tr_arena_t *arena = provenance->arena;
  for (int32_t i = 0; i < step->feeds.count; i++) TR_TRY(add_feed(provenance, step->feeds.items[i], &feeds[i]));
  for (size_t i = 0; i < spec->n_init; i++)
    add_fact(provenance, "init", node_of_target(arena, spec->init[i]), tr_arena_printf(arena, "number %zu", i + 1),
             true);
  for (size_t i = 0; i < spec->n_step; i++)
    add_fact(provenance, "step", node_of_target(arena, spec->step[i]), "", false);
  if (step->fetches.count) TR_TRY(add_effects_of_reports(provenance, session, step));
  qsort(provenance->facts.items, (size_t)provenance->facts.count, sizeof(tr_fact_t), compare_facts);
  return TR_OK;
}

tr_status_t tr_provenance_to_tensor(const tr_provenance_t *provenance, tr_tensor_t *out_record) {
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(provenance->facts.count, 2), out_record));
  for (int64_t i = 0; i < provenance->facts.count; i++) {
    TR_TRY(tr_tensor_set_string(out_record, 2 * i, tr_str(provenance->facts.items[i].subject)));
    TR_TRY(tr_tensor_set_string(out_record, 2 * i + 1, tr_str(provenance->facts.items[i].value)));
  }
  return TR_OK;
}

// Compares a stored subject with a fact's, as strcmp does.
static int compare_subjects(tr_str_t stored, const char *subject) {
  int order = strncmp(stored.data, subject, stored.size);
  return order ? order : -(strlen(subject) > stored.size);
}

// Appends the difference, if there is one. A stored value is quoted only if the job's own can be.
static bool describe_change(const tr_fact_t *fact, tr_str_t stored, tr_buf_t *text) {
  if (tr_str_is(stored, fact->value)) return false;
  if (fact->is_readable) {
    tr_buf_printf(text, "%s is %s, but was %.*s", fact->subject, fact->value, (int)TR_MIN(stored.size, MAX_QUOTED_SIZE),
                  stored.data);
  } else {
    tr_buf_printf(text, "%s has changed", fact->subject);
  }
  return true;
}

tr_status_t tr_provenance_compare(const tr_provenance_t *provenance, const tr_tensor_t *record) {
  TR_AUTO_BUF list = {0};
  TR_AUTO_BUF text = {0};
  int64_t difference_count = 0;
  const tr_fact_t *fact = provenance->facts.items;
  const tr_fact_t *end = fact + provenance->facts.count;
  for (int64_t row = 0; row < record->count / 2 || fact < end;) {
    bool has_row = row < record->count / 2;
    tr_str_t subject = has_row ? tr_tensor_string(record, 2 * row) : tr_str("");
    int order = !has_row ? 1 : fact == end ? -1 : compare_subjects(subject, fact->subject);
    text.size = 0;
    if (order < 0) tr_buf_printf(&text, "%.*s is missing", (int)TR_MIN(subject.size, MAX_QUOTED_SIZE), subject.data);
    if (order > 0) tr_buf_printf(&text, "%s is new", fact->subject);
    bool differs = order || describe_change(fact, tr_tensor_string(record, 2 * row + 1), &text);
    if (differs && difference_count++ < MAX_LISTED_DIFFERENCES)
      tr_buf_printf(&list, "%s%.*s", list.size ? "; " : "", TR_STR_ARGS(tr_buf_str(&text)));
    row += order <= 0;
    fact += order >= 0;
  }
  if (!difference_count) return TR_OK;
  if (difference_count > MAX_LISTED_DIFFERENCES)
    tr_buf_printf(&list, "; and %" PRId64 " more", difference_count - MAX_LISTED_DIFFERENCES);
  return tr_error(TR_FAILED_PRECONDITION, "%.*s", TR_STR_ARGS(tr_buf_str(&list)));
}
