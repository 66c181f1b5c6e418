#include "cli/status_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/progress.h"
#include "cli/table.h"
#include "services/jobs/jobs.h"

#define BYTES(value) tr_format_bytes(value).text
#define SECONDS(value) tr_format_seconds(value).text
#define TASK(name) shorten(name).text

#define SHORTEST_WAIT_SECONDS 0.1  // A healthy step has dozens of shorter ones.

typedef const Tryst__V1__ClusterStatus *cluster_t;

typedef struct {
  char text[200];
} task_name_t;

// "ps:0" for "/job:ps/replica:0/task:0".
static task_name_t shorten(const char *name) {
  static const char middle[] = "/replica:0/task:";
  task_name_t result;
  tr_str_t job = tr_str(name);
  const char *end = tr_str_consume(&job, "/job:") ? strstr(job.data, middle) : NULL;
  if (end) {
    snprintf(result.text, sizeof result.text, "%.*s:%s", (int)(end - job.data), job.data, end + strlen(middle));
  } else {
    snprintf(result.text, sizeof result.text, "%s", name);
  }
  return result;
}

static void add_task(tr_table_text_t *table, const Tryst__V1__TaskStatus *task) {
  static const char *const healths[] = {"unknown", "serving", "stopping", "unreachable"};
  tr_cell(table, "%s", TASK(task->name));
  tr_cell(table, "%s", task->address);
  tr_cell(table, "%s", healths[(size_t)task->health < TR_COUNT_OF(healths) ? task->health : 0]);
  tr_cell(table, "%s", *task->problem ? task->problem : task->protocol);
  if (!*task->problem && strcmp(task->protocol, "tryst") == 0) {
    uint64_t sent = 0;
    uint64_t received = 0;
    for (size_t i = 0; i < task->n_peer; i++) {
      sent += task->peer[i]->sent_bytes;
      received += task->peer[i]->received_bytes;
    }
    tr_cell(table, "%s", SECONDS(task->uptime_seconds));
    tr_cell(table, "%s", BYTES(task->memory_bytes));
    tr_cell(table, "%s", BYTES(task->resident_bytes));
    tr_cell(table, "%s", BYTES(sent));
    tr_cell(table, "%s", BYTES(received));
    tr_cell(table, "%" PRIu64, task->task_steps);
    tr_cell(table, "%" PRIu64, task->sessions);
    tr_cell(table, "%" PRIu64, task->steps);
    tr_cell(table, "%" PRIu64, task->failed_steps);
  }
  tr_end_row(table);
}

static tr_status_t print_tasks(cluster_t cluster) {
  tr_table_text_t table = {0};
  puts("Tasks");
  tr_heading_row(&table, "TASK,ADDRESS,HEALTH,PROTOCOL,UP,TENSORS,RESIDENT,SENT,RECEIVED,RAN,SESSIONS,DROVE,FAILED");
  for (size_t i = 0; i < cluster->n_task; i++) add_task(&table, cluster->task[i]);
  return tr_table_print(&table, "  ");
}

static bool is_a_task(cluster_t cluster, const char *address) {
  size_t i = 0;
  while (i < cluster->n_task && strcmp(cluster->task[i]->address, address) != 0) i++;
  return i < cluster->n_task;
}

// Sessions may bring clusters of their own.
static tr_status_t print_other_peers(cluster_t cluster) {
  tr_table_text_t table = {0};
  for (size_t i = 0; i < cluster->n_task; i++) {
    for (size_t j = 0; j < cluster->task[i]->n_peer; j++) {
      const Tryst__V1__Peer *peer = cluster->task[i]->peer[j];
      if (!*peer->address || is_a_task(cluster, peer->address)) continue;
      if (!table.cells.size) {
        puts("\nPeers outside the cluster");
        tr_heading_row(&table, "OF TASK,ADDRESS,PROTOCOL,SENT,RECEIVED");
      }
      tr_cell(&table, "%s", TASK(cluster->task[i]->name));
      tr_cell(&table, "%s", peer->address);
      tr_cell(&table, "%s", peer->protocol);
      tr_cell(&table, "%s", BYTES(peer->sent_bytes));
      tr_cell(&table, "%s", BYTES(peer->received_bytes));
      tr_end_row(&table);
    }
  }
  return tr_table_print(&table, "  ");
}

// Each bar is the mean of its part of the history.
static void draw_curve(const Tryst__V1__Report *report, tr_buf_t *text) {
  enum { MAX_BARS = 16 };
  static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  size_t count = TR_MIN(report->n_history_value, MAX_BARS);
  double means[MAX_BARS] = {0};
  double low = INFINITY;
  double high = -INFINITY;
  for (size_t bar = 0; bar < count; bar++) {
    size_t first = bar * report->n_history_value / count;
    size_t end = (bar + 1) * report->n_history_value / count;
    for (size_t i = first; i < end; i++) means[bar] += report->history_value[i] / (double)(end - first);
    if (!isfinite(means[bar])) continue;
    low = fmin(low, means[bar]);
    high = fmax(high, means[bar]);
  }
  for (size_t bar = 0; count > 1 && bar < count; bar++) {
    double height = high > low ? (means[bar] - low) / (high - low) : 0;
    bool is_number = isfinite(means[bar]) && isfinite(height);
    tr_buf_printf(text, "%s%s", bar ? "" : " ", is_number ? bars[lround(height * 7)] : "?");
  }
}

static void add_job(tr_table_text_t *table, const Tryst__V1__Job *job) {
  bool is_running = job->state == TR_JOB_STATE(RUNNING) && job->steps_per_second > 0;
  tr_cell(table, "%s", job->id);
  tr_cell(table, "%s", *job->name ? job->name : "-");
  tr_cell(table, "%s", tr_job_state_name(job->state));
  tr_cell(table, "%s", tr_steps_text(job->step, job->steps).text);
  tr_cell(table, is_running ? "%.4g/s" : "-", job->steps_per_second);
  tr_cell(table, "%s", is_running && job->steps != TR_ALL_STEPS ? SECONDS(job->seconds_left) : "-");
  TR_AUTO_BUF note = {0};
  for (size_t i = 0; i < job->n_report; i++) {
    if (!job->report[i]->step) continue;
    tr_progress_add_report(&note, job->report[i]->name, job->report[i]->value);
    draw_curve(job->report[i], &note);
  }
  tr_cell(table, "%.*s%s%s", TR_STR_ARGS(tr_buf_str(&note)), note.size && *job->error ? "  " : "", job->error);
  tr_end_row(table);
}

static tr_status_t print_jobs(cluster_t cluster) {
  if (!cluster->n_job) return TR_OK;
  tr_table_text_t table = {0};
  puts("\nJobs");
  tr_heading_row(&table, "ID,NAME,STATE,STEP,RATE,LEFT,REPORTS");
  for (size_t i = 0; i < cluster->n_job; i++) add_job(&table, cluster->job[i]);
  return tr_table_print(&table, "  ");
}

// What a master or a task knows of a step: one of `live` and `wait`.
typedef struct {
  uint64_t step;
  const Tryst__V1__LiveStep *live;
  const Tryst__V1__Wait *wait;
  const char *task;
} step_entry_t;

// Within a step, the master's entry comes first, then the kernels, then the receives. Longer waits come earlier.
static int compare_entries(const void *a, const void *b) {
  const step_entry_t *first = a;
  const step_entry_t *second = b;
  if (first->step != second->step) return first->step < second->step ? -1 : 1;
  if (first->live || second->live) return !first->live - !second->live;
  if (!*first->wait->tensor != !*second->wait->tensor) return *first->wait->tensor ? 1 : -1;
  return (first->wait->seconds < second->wait->seconds) - (first->wait->seconds > second->wait->seconds);
}

static tr_status_t print_step_title(uint64_t step, const char *session, const char *runs, const char *note) {
  tr_table_text_t title = {0};
  tr_cell(&title, "step %" PRIu64 "%s%s%s%s%s%s", step, *session ? " of '" : "", session, *session ? "'" : "",
          *runs ? " runs " : "", runs, note);
  tr_end_row(&title);
  return tr_table_print(&title, "  ");
}

static void add_wait(tr_table_text_t *table, const char *task, const Tryst__V1__Wait *wait) {
  tr_cell(table, "%s", TASK(task));
  tr_cell(table, "%s (%s)", wait->node, wait->op);
  tr_cell(table, "%s", SECONDS(wait->seconds));
  if (*wait->sender) {
    tr_cell(table, "%s from %s", wait->tensor, TASK(wait->sender));
  } else if (*wait->receiver) {
    tr_cell(table, "%s to take %s", TASK(wait->receiver), wait->tensor);
  } else {
    tr_cell(table, "its kernel");
  }
  tr_end_row(table);
}

static tr_status_t print_step(const step_entry_t *entries, size_t count) {
  const Tryst__V1__LiveStep *live = entries->live;
  TR_AUTO_BUF note = {0};
  if (live) tr_buf_printf(&note, " for %s, and awaits %s", SECONDS(live->seconds), live->awaits);
  TR_TRY(print_step_title(entries->step, live ? live->session : "", live ? live->runs : "", tr_buf_str(&note).data));
  tr_table_text_t table = {0};
  if (entries[count - 1].wait) tr_heading_row(&table, "TASK,NODE,FOR,WAITS FOR");
  for (size_t i = 0; i < count; i++) {
    if (entries[i].wait) add_wait(&table, entries[i].task, entries[i].wait);
  }
  return tr_table_print(&table, "    ");
}

static tr_status_t print_steps(cluster_t cluster) {
  TR_AUTO_BUF list = {0};
  uint64_t unlisted = 0;
  for (size_t i = 0; i < cluster->n_task; i++) {
    const Tryst__V1__TaskStatus *task = cluster->task[i];
    for (size_t j = 0; j < task->n_live_step; j++)
      tr_buf_append(&list, &(step_entry_t){task->live_step[j]->step, task->live_step[j], NULL, task->name},
                    sizeof(step_entry_t));
    for (size_t j = 0; j < task->n_wait; j++) {
      if (task->wait[j]->seconds >= SHORTEST_WAIT_SECONDS)
        tr_buf_append(&list, &(step_entry_t){task->wait[j]->step, NULL, task->wait[j], task->name},
                      sizeof(step_entry_t));
    }
    unlisted += task->unlisted;
  }
  TR_TRY(tr_buf_status(&list));
  step_entry_t *entries = (step_entry_t *)list.data;
  size_t count = list.size / sizeof(step_entry_t);
  puts(count ? "\nLive steps" : "\nNo step is running.");
  if (count) qsort(entries, count, sizeof(step_entry_t), compare_entries);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && entries[end].step == entries[first].step) end++;
    TR_TRY(print_step(entries + first, end - first));
  }
  if (unlisted) printf("  %" PRIu64 " more entries are not listed.\n", unlisted);
  return TR_OK;
}

// The lanes of one stream share a row, which is marked wherever any of them has a span.
static void add_stream(tr_table_text_t *table, Tryst__V1__Lane *const *lanes, size_t count, double total_micros) {
  enum { WIDTH = 40 };
  char bar[WIDTH + 1] = {0};
  memset(bar, '.', WIDTH);
  const Tryst__V1__Span *longest = NULL;
  size_t span_count = 0;
  for (size_t i = 0; i < count; i++) {
    span_count += lanes[i]->n_span;
    for (size_t j = 0; j < lanes[i]->n_span; j++) {
      const Tryst__V1__Span *span = lanes[i]->span[j];
      if (!longest || span->micros > longest->micros) longest = span;
      int first = (int)fmin(fmax(span->start_micros / total_micros * WIDTH, 0), WIDTH - 1);
      int last = (int)fmin(fmax((span->start_micros + span->micros) / total_micros * WIDTH, first), WIDTH - 1);
      memset(bar + first, strcmp(lanes[i]->stream, "waiting") == 0 ? '-' : '#', (size_t)(last - first) + 1);
    }
  }
  tr_cell(table, "%s", TASK(lanes[0]->task));
  tr_cell(table, "%s", lanes[0]->stream);
  tr_cell(table, "%s", bar);
  tr_cell(table, "%zu", span_count);
  if (longest) tr_cell(table, "%s (%s), %s", longest->node, longest->op, SECONDS(longest->micros / 1e6));
  tr_end_row(table);
}

static tr_status_t print_timeline(const Tryst__V1__Timeline *timeline, double now) {
  puts("\nTimeline");
  TR_AUTO_BUF note = {0};
  tr_buf_printf(&note, ": %s%s, %s ago", timeline->is_cut ? "the first " : "", SECONDS(timeline->micros / 1e6),
                SECONDS(fmax(now - timeline->time, 0)));
  TR_TRY(print_step_title(timeline->step, timeline->session, timeline->runs, tr_buf_str(&note).data));
  tr_table_text_t table = {0};
  tr_heading_row(&table, "TASK,STREAM,TIME,NODES,LONGEST");
  Tryst__V1__Lane *const *lanes = timeline->lane;
  for (size_t first = 0, end = 0; first < timeline->n_lane; first = end) {
    while (end < timeline->n_lane && strcmp(lanes[end]->task, lanes[first]->task) == 0 &&
           strcmp(lanes[end]->stream, lanes[first]->stream) == 0) {
      end++;
    }
    add_stream(&table, lanes + first, end - first, timeline->micros);
  }
  return tr_table_print(&table, "    ");
}

static tr_status_t print_parked(cluster_t cluster) {
  tr_table_text_t table = {0};
  for (size_t i = 0; i < cluster->n_task; i++) {
    for (size_t j = 0; j < cluster->task[i]->n_parked; j++) {
      const Tryst__V1__Parked *parked = cluster->task[i]->parked[j];
      if (!table.cells.size) {
        puts("\nGlobal rendezvous");
        tr_heading_row(&table, "TASK,PARKED,FOR,KEY");
      }
      tr_cell(&table, "%s", TASK(cluster->task[i]->name));
      tr_cell(&table, parked->is_receive ? "a receive" : "a tensor of %s", BYTES(parked->bytes));
      tr_cell(&table, "%s", SECONDS(parked->seconds));
      tr_cell(&table, "%s", parked->key);
      tr_end_row(&table);
    }
  }
  return tr_table_print(&table, "  ");
}

tr_status_t tr_status_text_print(const Tryst__V1__ClusterStatus *cluster) {
  TR_TRY(print_tasks(cluster));
  TR_TRY(print_other_peers(cluster));
  TR_TRY(print_jobs(cluster));
  TR_TRY(print_steps(cluster));
  if (cluster->timeline) TR_TRY(print_timeline(cluster->timeline, cluster->time));
  return print_parked(cluster);
}
