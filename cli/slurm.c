// Builds a cluster from Slurm's variables. Slurm's tasks are numbered node by node, and assigned to the cluster's jobs
// in that order.
#include <stdlib.h>

#include "base/index.h"
#include "cli/schedulers.h"

enum { DEFAULT_PORT = 8888, MAX_PORT = 65535, MAX_TASKS = 65536, MAX_HOST_SIZE = 255 };

typedef TR_VECTOR(const char *) names_t;

typedef struct {
  const tr_arguments_t *arguments;
  bool wants_task;
  tr_assignment_t *assignment;
  tr_arena_t arena;
  names_t nodes;
  tr_ints_t task_counts;  // By node.
  names_t addresses;      // By task.
} reader_t;

typedef struct {
  const char *nodes;
  const char *task_counts;
} variables_t;

// A process that srun started is told of its step. The batch script is told only of the whole allocation.
static const variables_t of_step = {"SLURM_STEP_NODELIST", "SLURM_STEP_TASKS_PER_NODE"};
static const variables_t of_job = {"SLURM_JOB_NODELIST", "SLURM_TASKS_PER_NODE"};

bool tr_slurm_is_present(void) { return getenv(of_step.nodes) || getenv(of_job.nodes); }

// Adds each name that is `prefix` followed by an expansion of `pattern`, such as "rack[1-2]-n[08-10,12]".
static tr_status_t expand(reader_t *reader, const char *prefix, tr_str_t pattern) {
  TR_REQUIRE(strlen(prefix) <= MAX_HOST_SIZE, "a name is longer than %d characters", MAX_HOST_SIZE);
  bool has_ranges = memchr(pattern.data, '[', pattern.size);
  tr_str_t text = tr_str_split(&pattern, '[');
  if (!has_ranges) {
    TR_REQUIRE(reader->nodes.count < MAX_TASKS, "it has more than %d nodes", MAX_TASKS);
    TR_PUSH(&reader->arena, &reader->nodes, tr_arena_printf(&reader->arena, "%s%.*s", prefix, TR_STR_ARGS(text)));
    return TR_OK;
  }
  TR_REQUIRE(memchr(pattern.data, ']', pattern.size), "a '[' is not closed");
  tr_str_t ranges = tr_str_split(&pattern, ']');
  do {
    tr_str_t range = tr_str_split(&ranges, ',');
    tr_str_t high = range;
    tr_str_t low = tr_str_split(&high, '-');
    int32_t first;
    int32_t last;
    TR_REQUIRE(
        tr_str_to_index(low, &first) && tr_str_to_index(low.size == range.size ? low : high, &last) && first <= last,
        "'%.*s' is not a range such as 08-10", TR_STR_ARGS(range));
    for (long long number = first; number <= last; number++) {
      const char *longer =
          tr_arena_printf(&reader->arena, "%s%.*s%0*lld", prefix, TR_STR_ARGS(text), (int)low.size, number);
      TR_TRY(expand(reader, longer, pattern));
    }
  } while (ranges.size);
  return TR_OK;
}

static tr_status_t read_nodes(reader_t *reader, const char *variable) {
  const char *list = getenv(variable);
  TR_REQUIRE(list, "%s is not set", variable);
  reader->nodes = (names_t){0};
  for (const char *end = list; *list; list = end + (*end == ',')) {
    bool is_in_brackets = false;
    for (end = list; *end && (*end != ',' || is_in_brackets); end++) {
      if (*end == '[' || *end == ']') is_in_brackets = *end == '[';
    }
    TR_TRY(tr_status_annotate(expand(reader, "", (tr_str_t){list, (size_t)(end - list)}), "%s", variable));
  }
  return TR_OK;
}

// Reads "2(x3),1": two tasks on each of three nodes, and one on the fourth.
static tr_status_t read_task_counts(reader_t *reader, const char *list) {
  TR_REQUIRE(list, "it is not set");
  int64_t total = 0;
  for (tr_str_t rest = tr_str(list); rest.size;) {
    tr_str_t item = tr_str_split(&rest, ',');
    tr_str_t tail = item;
    int32_t count;
    int32_t repeats = 1;
    bool is_valid = tr_str_to_index(tr_str_split(&tail, '('), &count);
    if (tr_str_consume(&tail, "x")) is_valid &= tr_str_to_index(tr_str_split(&tail, ')'), &repeats);
    TR_REQUIRE(is_valid && !tail.size, "'%.*s' is not of the form 2 or 2(x3)", TR_STR_ARGS(item));
    TR_REQUIRE(repeats <= reader->nodes.count - reader->task_counts.count, "it is for more than the %d nodes",
               reader->nodes.count);
    total += (int64_t)count * repeats;
    TR_REQUIRE(total <= MAX_TASKS, "it has more than %d tasks", MAX_TASKS);
    while (repeats--) TR_PUSH(&reader->arena, &reader->task_counts, count);
  }
  TR_REQUIRE(reader->task_counts.count == reader->nodes.count, "it is for only %d of the %d nodes",
             reader->task_counts.count, reader->nodes.count);
  return TR_OK;
}

static tr_status_t list_addresses(reader_t *reader) {
  int64_t port = DEFAULT_PORT;
  TR_TRY(tr_flag_integer(reader->arguments, "slurm-port", 1, MAX_PORT, &port));
  for (int32_t node = 0; node < reader->nodes.count; node++) {
    for (int32_t i = 0; i < reader->task_counts.items[node]; i++) {
      const char *address = tr_arena_printf(&reader->arena, "%s:%d", reader->nodes.items[node], (int)port + i);
      TR_PUSH(&reader->arena, &reader->addresses, address);
    }
  }
  return TR_OK;
}

static tr_status_t read_index(const char *variable, int32_t bound, int32_t *out_index) {
  const char *text = getenv(variable);
  TR_REQUIRE(text, "%s is not set; start the tasks with srun", variable);
  TR_REQUIRE(tr_str_to_index(tr_str(text), out_index) && *out_index < bound, "%s: '%s' is not a number below %d",
             variable, text, bound);
  return TR_OK;
}

// SLURM_PROCID counts node by node only in Slurm's block distribution.
static tr_status_t find_own_position(const reader_t *reader, int32_t *out_position) {
  if (!getenv("SLURM_NODEID") || !getenv("SLURM_LOCALID")) {
    return read_index("SLURM_PROCID", reader->addresses.count, out_position);
  }
  int32_t node;
  TR_TRY(read_index("SLURM_NODEID", reader->nodes.count, &node));
  TR_TRY(read_index("SLURM_LOCALID", reader->task_counts.items[node], out_position));
  while (node--) *out_position += reader->task_counts.items[node];
  return TR_OK;
}

// `shares` is "ps=2,worker", in which the last job may leave out its count and take the rest.
static tr_status_t assign_to_jobs(reader_t *reader, const char *shares, int32_t own_position) {
  int32_t total = reader->addresses.count;
  int32_t position = 0;
  for (tr_str_t rest = tr_str(shares); rest.size;) {
    tr_str_t share = tr_str_split(&rest, ',');
    tr_str_t number = share;
    tr_str_t name = tr_str_split(&number, '=');
    int32_t count = TR_MAX(total - position, 1);
    TR_REQUIRE(name.size == share.size ? !rest.size : tr_str_to_index(number, &count),
               "--slurm-jobs: '%.*s' is not JOB=COUNT", TR_STR_ARGS(share));
    TR_REQUIRE(count <= total - position, "--slurm-jobs: '%s' needs more than Slurm's %d tasks", shares, total);
    const char *job = tr_arena_strdup(&reader->arena, name);
    for (int32_t index = 0; index < count; index++, position++) {
      TR_TRY(tr_cluster_writer_add(&reader->assignment->cluster, job, index, reader->addresses.items[position]));
      if (position == own_position) tr_buf_printf(&reader->assignment->task, "%s:%d", job, index);
    }
  }
  TR_REQUIRE(position == total, "--slurm-jobs: '%s' has room for only %d of Slurm's %d tasks", shares, position, total);
  return tr_buf_status(&reader->assignment->task);
}

// Whether the step's task counts were inherited from another job. srun gives the step's and the job's variable the same
// value, unless it has --preserve-env. Different values alone therefore prove nothing, and all tasks of such a step
// must make the same choice. The counts are taken as inherited only in what may be a batch script: that has rank 0, and
// can itself be a task only if its job has just one.
static bool counts_are_of_another_job(const reader_t *reader) {
  const char *step_counts = getenv(of_step.task_counts);
  const char *job_counts = getenv(of_job.task_counts);
  const char *rank = getenv("SLURM_PROCID");
  if (!step_counts || !job_counts || strcmp(step_counts, job_counts) == 0) return false;
  return (!rank || strcmp(rank, "0") == 0) && (!reader->wants_task || strcmp(job_counts, "1") == 0);
}

// sbatch and salloc pass on the variables of the step that they are run in, and replace only those of the job.
static tr_status_t choose_variables(reader_t *reader, variables_t *out_variables) {
  *out_variables = getenv(of_step.nodes) ? of_step : of_job;
  if (!getenv(of_step.nodes) || !getenv(of_job.nodes)) return TR_OK;
  TR_TRY(read_nodes(reader, of_job.nodes));
  tr_index_t allocation = {0};
  for (int32_t i = 0; i < reader->nodes.count; i++)
    tr_index_add(&allocation, &reader->arena, tr_str(reader->nodes.items[i]), i);
  TR_TRY(read_nodes(reader, of_step.nodes));
  bool is_stale = counts_are_of_another_job(reader);
  for (int32_t i = 0; i < reader->nodes.count; i++)
    is_stale |= tr_index_get(&allocation, tr_str(reader->nodes.items[i])) < 0;
  if (is_stale) *out_variables = of_job;
  return TR_OK;
}

static tr_status_t read_environment(void *context) {
  reader_t *reader = context;
  variables_t variables;
  TR_TRY(choose_variables(reader, &variables));
  TR_TRY(read_nodes(reader, variables.nodes));
  TR_TRY(tr_status_annotate(read_task_counts(reader, getenv(variables.task_counts)), "%s", variables.task_counts));
  TR_TRY(list_addresses(reader));
  int32_t own_position = -1;
  if (reader->wants_task) TR_TRY(find_own_position(reader, &own_position));
  const char *shares = tr_flag(reader->arguments, "slurm-jobs");
  return assign_to_jobs(reader, shares ? shares : "worker", own_position);
}

tr_status_t tr_slurm_read(const tr_arguments_t *arguments, bool wants_task, tr_assignment_t *assignment) {
  reader_t reader = {.arguments = arguments, .wants_task = wants_task, .assignment = assignment};
  tr_status_t status = tr_arena_guard(&reader.arena, read_environment, &reader);
  tr_arena_deinit(&reader.arena);
  return status;
}
