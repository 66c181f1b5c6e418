#include "master/step_monitor.h"

#include <stdio.h>

#include "base/alloc.h"
#include "master/step_state.h"
#include "monitor/timeline.h"
#include "tensor/wire.h"

enum { MAX_SAMPLE_SIZE = 4 << 20, STEP_STATS_DEVICE = 1 };
#define SHORTEST_SAMPLE_PERIOD TR_SECOND
#define SAMPLE_PATIENCE (250 * TR_MILLISECOND)

typedef struct {
  char text[256];
} phrase_t;

typedef struct tr_traced_step {
  tr_object_t object;
  uint64_t step;
  phrase_t session;
  phrase_t runs;
  tr_buf_t stats;  // A StepStats.
  bool is_cut;
} sample_t;

static void destroy_sample(tr_object_t *object) {
  tr_buf_deinit(&((sample_t *)object)->stats);
  tr_free(object);
}

void tr_record_deinit(tr_record_t *record) { tr_release((tr_object_t *)record->sample); }

static const char *name_of(const Tensorflow__ConfigProto *config) {
  return config->experimental && config->experimental->session_metadata ? config->experimental->session_metadata->name
                                                                        : "";
}

tr_log_event_t tr_session_event(const tr_cluster_view_t *roster, const Tensorflow__ConfigProto *config,
                                tr_log_level_t level) {
  return (tr_log_event_t){level, roster->own_task < 0 ? "master" : tr_cluster_view_task(roster, roster->own_task)->name,
                          .session = name_of(config)};
}

static void add_to_phrase(phrase_t *phrase, const char *name, int32_t position, int32_t count) {
  enum { MAX_NAMED = 4 };
  size_t size = strlen(phrase->text);
  if (position < MAX_NAMED)
    snprintf(phrase->text + size, sizeof phrase->text - size, "%s%.56s", size ? ", " : "", name);
  if (position == MAX_NAMED)
    snprintf(phrase->text + size, sizeof phrase->text - size, " and %d more", count - position);
}

static phrase_t describe_runs(const tr_step_t *step) {
  tr_names_t targets = step->program->spec.signature.targets;
  tr_names_t fetches = step->program->spec.signature.fetches;
  phrase_t phrase = {0};
  for (int32_t i = 0, count = targets.count + fetches.count; i < count; i++)
    add_to_phrase(&phrase, i < targets.count ? targets.items[i] : fetches.items[i - targets.count], i, count);
  return phrase;
}

static phrase_t describe_awaited_locked(const tr_step_t *step) {
  if (tr_list_is_empty(&step->turns)) return (phrase_t){"the client's next partial run"};
  if (!step->members) return (phrase_t){"the graph's preparation"};
  phrase_t phrase = {0};
  for (int32_t i = 0, position = 0; i < step->member_count; i++) {
    if (step->members[i].has_finished) continue;
    const tr_task_t *task = tr_step_task(step, i);
    phrase_t name;
    snprintf(name.text, sizeof name.text, "%s:%d", task->job, task->index);
    add_to_phrase(&phrase, name.text, position++, step->running_count);
  }
  return *phrase.text ? phrase : (phrase_t){"fetched tensors on their way"};
}

// Unasked, it samples only a step that repeats the one before, and not one that merely sets things up.
void tr_record_start_locked(tr_step_t *step) {
  tr_record_t *record = &step->master->record;
  int64_t now = step->start_time = record->last_start_time = tr_now();
  bool is_due = record->sample_period && record->last_program == step->program->id &&
                (!record->last_sample_time || now - record->last_sample_time >= record->sample_period);
  record->last_program = step->program->id;
  step->is_sampled = record->wants_sample || is_due;
  if (step->is_sampled) record->last_sample_time = now;
  record->wants_sample = false;
}

static void keep_sample(const tr_step_t *step) {
  static const tr_class_t type = {"sample", destroy_sample};
  sample_t *sample = tr_alloc(sizeof *sample);
  if (!sample) return;
  *sample = (sample_t){.step = tr_step_id(step), .runs = describe_runs(step)};
  tr_object_init(&sample->object, &type);
  snprintf(sample->session.text, sizeof sample->session.text, "%s", name_of(step->program->session->config));
  for (int32_t i = 0; i < step->member_count; i++) {
    size_t size = tr_tensor_is_set(&step->traces[i]) ? tr_tensor_bytes(&step->traces[i]) : 0;
    bool fits = sample->stats.size + size <= MAX_SAMPLE_SIZE;
    sample->is_cut |= !fits;
    if (!size || !fits) continue;
    tr_wire_write_header(&sample->stats, STEP_STATS_DEVICE, size);
    tr_buf_append(&sample->stats, tr_tensor_data(&step->traces[i]), size);
  }
  tr_record_t *record = &step->master->record;
  tr_lock(&step->master->mutex);
  sample_t *unwanted = sample->stats.size && !sample->stats.failed ? record->sample : sample;
  if (unwanted != sample) record->sample = sample;
  tr_broadcast(&record->sampled);
  tr_unlock(&step->master->mutex);
  tr_release((tr_object_t *)unwanted);
}

void tr_record_end(const tr_step_t *step, bool is_traced, tr_status_t failure) {
  tr_master_t *master = step->master;
  tr_outcomes_add(&master->record.outcomes, failure);
  tr_histogram_add(&master->record.durations, tr_now() - step->start_time);
  if (!failure) {
    if (step->is_sampled || is_traced) keep_sample(step);
    return;
  }
  tr_code_t code = tr_status_code(failure);
  bool is_usual = code == TR_CANCELLED || code == TR_OUT_OF_RANGE;  // That is how loops over an input end.
  const tr_session_t *session = step->program->session;
  tr_log_event_t event = tr_session_event(&session->roster, session->config, is_usual ? TR_INFO : TR_WARNING);
  event.step = tr_step_id(step);
  tr_log_event(event, "the step failed with %s: %s", tr_code_name(code), tr_status_message(failure));
}

void tr_master_report(tr_master_t *master, tr_report_t *report) {
  tr_lock(&master->mutex);
  int64_t now = tr_now();
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&master->steps, entry));) {
    const tr_step_t *step = TR_CONTAINER_OF(entry, tr_step_t, entry);
    phrase_t runs = describe_runs(step);
    phrase_t awaits = describe_awaited_locked(step);
    tr_report_live_step(report, (Tryst__V1__LiveStep){.step = tr_step_id(step),
                                                      .session = (char *)name_of(step->program->session->config),
                                                      .runs = runs.text,
                                                      .seconds = tr_seconds(now - step->start_time),
                                                      .awaits = awaits.text});
  }
  size_t step_count = master->steps.count;
  report->fields.sessions = master->sessions.count;
  tr_unlock(&master->mutex);

  const tr_record_t *record = &master->record;
  report->fields.steps = tr_outcomes_total(&record->outcomes);
  for (size_t code = TR_CODE_OK + 1; code < TR_COUNT_OF(record->outcomes.by_code); code++)
    report->fields.failed_steps += tr_counted(&record->outcomes.by_code[code]);
  tr_report_gauge(report, (tr_metric_t){"tryst_sessions", "Open sessions of this master.", {0}},
                  (double)report->fields.sessions);
  tr_report_gauge(report, (tr_metric_t){"tryst_live_steps", "Steps that this master is driving.", {0}},
                  (double)step_count);
  tr_report_outcomes(report, (tr_metric_t){"tryst_steps_total", "Steps that this master has driven to their end.", {0}},
                     &record->outcomes);
  tr_report_histogram(report, (tr_metric_t){"tryst_step_duration_seconds", "How long this master's steps took.", {0}},
                      &record->durations);
}

void tr_master_sample_every(tr_master_t *master, int64_t period) {
  tr_lock(&master->mutex);
  master->record.sample_period = period;
  tr_unlock(&master->mutex);
}

// A new reference, or NULL.
static sample_t *find_fresh_sample(tr_master_t *master) {
  tr_record_t *record = &master->record;
  tr_lock(&master->mutex);
  int64_t now = tr_now();
  if (!record->last_sample_time || now - record->last_sample_time >= SHORTEST_SAMPLE_PERIOD) {
    record->wants_sample = true;
    bool is_busy = record->last_start_time && now - record->last_start_time < SAMPLE_PATIENCE;
    if (is_busy) tr_wait_until(&record->sampled, &master->mutex, now + SAMPLE_PATIENCE);
  }
  sample_t *sample = (sample_t *)tr_retain((tr_object_t *)record->sample);
  tr_unlock(&master->mutex);
  return sample;
}

static tr_status_t lay_out(const sample_t *sample, tr_arena_t *arena, Tryst__V1__Timeline **out_timeline) {
  TR_AUTO_ARENA scratch = {0};
  Tensorflow__StepStats *stats;
  TR_TRY(tr_message_unpack(&tensorflow__step_stats__descriptor, tr_buf_str(&sample->stats), &scratch, &stats));
  TR_TRY(tr_timeline_build(stats, arena, out_timeline));
  Tryst__V1__Timeline *timeline = *out_timeline;
  timeline->step = sample->step;
  timeline->is_cut |= sample->is_cut;
  timeline->session = tr_arena_strdup(arena, tr_str(sample->session.text));
  timeline->runs = tr_arena_strdup(arena, tr_str(sample->runs.text));
  return timeline->session && timeline->runs ? TR_OK : tr_out_of_memory();
}

tr_status_t tr_master_timeline(tr_master_t *master, tr_arena_t *arena, Tryst__V1__Timeline **out_timeline) {
  *out_timeline = NULL;
  sample_t *sample = find_fresh_sample(master);
  tr_status_t status = sample ? lay_out(sample, arena, out_timeline) : TR_OK;
  tr_release((tr_object_t *)sample);
  return status;
}
