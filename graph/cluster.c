#include "graph/cluster.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/index.h"

enum { MAX_PORT = 65535 };

static bool is_identifier(tr_str_t text) {
  for (size_t i = 0; i < text.size; i++) {
    if (!isalnum((unsigned char)text.data[i]) && text.data[i] != '_') return false;
  }
  return text.size && isalpha((unsigned char)text.data[0]);
}

static tr_str_t trim(tr_str_t text) {
  while (text.size && isspace((unsigned char)text.data[0])) text = (tr_str_t){text.data + 1, text.size - 1};
  while (text.size && isspace((unsigned char)text.data[text.size - 1])) text.size--;
  return text;
}

tr_status_t tr_address_split(tr_str_t address, tr_str_t *out_host, int32_t *out_port) {
  const char *colon = address.size ? memrchr(address.data, ':', address.size) : NULL;
  TR_REQUIRE(colon && colon != address.data, "address '%.*s' is not HOST:PORT", TR_STR_ARGS(address));
  tr_str_t host = {address.data, (size_t)(colon - address.data)};
  tr_str_t port = {colon + 1, address.size - host.size - 1};
  TR_REQUIRE(tr_str_to_index(port, out_port) && *out_port <= MAX_PORT, "address '%.*s' has no valid port",
             TR_STR_ARGS(address));
  bool is_bracketed = host.data[0] == '[' && host.data[host.size - 1] == ']';
  for (size_t i = is_bracketed; i < host.size - is_bracketed; i++) {
    char c = host.data[i];
    TR_REQUIRE(isalnum((unsigned char)c) || (c && strchr(is_bracketed ? ":.%" : "-._", c)),
               "address '%.*s' has no valid host", TR_STR_ARGS(address));
  }
  *out_host = host;
  return TR_OK;
}

static tr_status_t check_task_address(tr_str_t *address) {
  tr_str_consume(address, "grpc://");
  tr_str_t host;
  int32_t port = 0;
  TR_TRY(tr_address_split(*address, &host, &port));
  TR_REQUIRE(port, "address '%.*s' needs a port other than 0", TR_STR_ARGS(*address));
  return TR_OK;
}

void tr_cluster_writer_deinit(tr_cluster_writer_t *writer) { tr_buf_deinit(&writer->spec); }

tr_status_t tr_cluster_writer_add(tr_cluster_writer_t *writer, const char *job, int32_t index, const char *address) {
  TR_REQUIRE(is_identifier(tr_str(job)), "job name '%s' is not a letter followed by letters, digits and _", job);
  TR_REQUIRE(index >= 0, "job '%s' has a task with the negative index %d", job, index);
  tr_str_t checked = tr_str(address);
  TR_TRY(tr_status_annotate(check_task_address(&checked), "task %s:%d", job, index));
  tr_buf_t *spec = &writer->spec;
  tr_str_t last_job = {tr_buf_str(spec).data + writer->job_offset, spec->size - writer->job_offset};
  if (tr_str_is(tr_str_split(&last_job, '='), job)) {
    tr_buf_printf(spec, ",");
  } else {
    if (spec->size) tr_buf_printf(spec, ";");
    writer->job_offset = spec->size;
    writer->next_index = 0;
    tr_buf_printf(spec, "%s=", job);
  }
  if (index != writer->next_index) tr_buf_printf(spec, "%d@", index);
  tr_buf_printf(spec, "%s", checked.data);
  writer->next_index = (int64_t)index + 1;
  return tr_buf_status(spec);
}

typedef struct {
  tr_str_t spec;
  tr_cluster_t *cluster;
  tr_index_t jobs;
  tr_index_t addresses;
  tr_index_t names;
} parser_t;

static tr_status_t add_task(parser_t *parser, tr_str_t job, int32_t index, tr_str_t address) {
  tr_arena_t *arena = &parser->cluster->arena;
  int32_t position = parser->cluster->tasks.count;
  TR_TRY(check_task_address(&address));
  TR_REQUIRE(tr_index_add(&parser->addresses, arena, address, position) == position,
             "address '%.*s' is given to two tasks", TR_STR_ARGS(address));
  tr_task_t task = {.job = tr_arena_strdup(arena, job), .index = index, .address = tr_arena_strdup(arena, address)};
  task.name = tr_arena_printf(arena, "/job:%s/replica:0/task:%d", task.job, index);
  task.device = tr_arena_printf(arena, "%s/device:CPU:0", task.name);
  TR_REQUIRE(tr_index_add(&parser->names, arena, tr_str(task.name), position) == position,
             "task '%s:%d' is given twice", task.job, index);
  TR_PUSH(arena, &parser->cluster->tasks, task);
  return TR_OK;
}

static tr_status_t parse_job(parser_t *parser, tr_str_t text) {
  tr_str_t addresses = text;
  tr_str_t name = trim(tr_str_split(&addresses, '='));
  TR_REQUIRE(is_identifier(name) && addresses.size, "'%.*s' is not JOB=HOST:PORT,...", TR_STR_ARGS(text));
  int32_t first = parser->cluster->tasks.count;
  TR_REQUIRE(tr_index_add(&parser->jobs, &parser->cluster->arena, name, first) == first, "job '%.*s' is given twice",
             TR_STR_ARGS(name));
  for (int32_t index = -1; addresses.size;) {
    tr_str_t item = trim(tr_str_split(&addresses, ','));
    tr_str_t address = item;
    bool has_index = memchr(item.data, '@', item.size) ? tr_str_to_index(tr_str_split(&address, '@'), &index)
                                                       : !__builtin_add_overflow(index, 1, &index);
    TR_REQUIRE(has_index, "'%.*s' has no valid task index", TR_STR_ARGS(item));
    TR_TRY(add_task(parser, name, index, address));
  }
  return TR_OK;
}

static int compare_tasks(const void *left, const void *right) {
  const tr_task_t *a = left;
  const tr_task_t *b = right;
  int order = strcmp(a->job, b->job);
  return order ? order : a->index - b->index;
}

static tr_status_t parse_cluster(void *context) {
  parser_t *parser = context;
  while (trim(parser->spec).size) TR_TRY(parse_job(parser, tr_str_split(&parser->spec, ';')));
  tr_cluster_t *cluster = parser->cluster;
  TR_REQUIRE(cluster->tasks.count, "the cluster has no tasks");
  qsort(cluster->tasks.items, (size_t)cluster->tasks.count, sizeof(tr_task_t), compare_tasks);
  return TR_OK;
}

tr_status_t tr_cluster_parse(const char *spec, tr_cluster_t *out_cluster) {
  *out_cluster = (tr_cluster_t){0};
  parser_t parser = {.spec = tr_str(spec), .cluster = out_cluster};
  return tr_arena_guard(&out_cluster->arena, parse_cluster, &parser);
}

void tr_cluster_deinit(tr_cluster_t *cluster) {
  tr_arena_deinit(&cluster->arena);
  *cluster = (tr_cluster_t){0};
}

tr_status_t tr_cluster_find(const tr_cluster_t *cluster, const char *task, int32_t *out_position) {
  tr_str_t rest = tr_str(task);
  tr_device_spec_t spec = TR_ANY_DEVICE;
  spec.job = tr_str_split(&rest, strchr(task, ':') ? ':' : '-');  // Pods and certificates are named as ps-1.
  TR_REQUIRE(spec.job.size && tr_str_to_index(rest, &spec.task), "'%s' is not JOB:INDEX", task);
  for (*out_position = 0; *out_position < cluster->tasks.count; ++*out_position) {
    if (tr_device_spec_matches_task(&spec, &cluster->tasks.items[*out_position])) return TR_OK;
  }
  return tr_invalid("the cluster has no task '%s'", task);
}

static bool parse_number(tr_str_t text, int32_t *out_number) {
  *out_number = -1;
  return tr_str_is(text, "*") || tr_str_to_index(text, out_number);
}

static bool parse_name(tr_str_t text, tr_str_t *out_name) {
  *out_name = tr_str_is(text, "*") ? (tr_str_t){0} : text;
  return tr_str_is(text, "*") || is_identifier(text);
}

static bool parse_part(tr_str_t part, tr_device_spec_t *spec) {
  tr_str_t key = tr_str_split(&part, ':');
  if (tr_str_is(key, "job")) return parse_name(part, &spec->job);
  if (tr_str_is(key, "replica")) return parse_number(part, &spec->replica);
  if (tr_str_is(key, "task")) return parse_number(part, &spec->task);
  bool is_long_form = tr_str_is(key, "device");
  tr_str_t type = is_long_form ? tr_str_split(&part, ':') : key;
  if (tr_str_is(type, "cpu")) type = tr_str("CPU");
  if (tr_str_is(type, "gpu")) type = tr_str("GPU");
  if (!is_long_form && !tr_str_is(type, "CPU") && !tr_str_is(type, "GPU")) return false;
  return parse_name(type, &spec->type) && ((is_long_form && !part.size) || parse_number(part, &spec->id));
}

tr_status_t tr_device_spec_parse(const char *name, tr_device_spec_t *out_spec) {
  *out_spec = TR_ANY_DEVICE;
  for (tr_str_t rest = tr_str(name); rest.size;) {
    tr_str_t part = tr_str_split(&rest, '/');
    TR_REQUIRE(!part.size || parse_part(part, out_spec), "Malformed device specification '%s'", name);
  }
  return TR_OK;
}

static bool merge_number(int32_t *number, int32_t other) {
  if (*number < 0) *number = other;
  return other < 0 || *number == other;
}

static bool merge_name(tr_str_t *name, tr_str_t other) {
  if (!name->size) *name = other;
  return !other.size || tr_str_equal(*name, other);
}

bool tr_device_spec_merge(tr_device_spec_t *spec, const tr_device_spec_t *other) {
  bool agree = merge_name(&spec->job, other->job);
  agree &= merge_name(&spec->type, other->type);
  agree &= merge_number(&spec->replica, other->replica);
  agree &= merge_number(&spec->task, other->task);
  agree &= merge_number(&spec->id, other->id);
  return agree;
}

bool tr_device_spec_matches_task(const tr_device_spec_t *spec, const tr_task_t *task) {
  return spec->replica <= 0 && (spec->task < 0 || spec->task == task->index) &&
         (!spec->job.size || tr_str_is(spec->job, task->job));
}

bool tr_device_spec_matches_cpu(const tr_device_spec_t *spec) {
  return spec->id <= 0 && (!spec->type.size || tr_str_is(spec->type, "CPU"));
}
