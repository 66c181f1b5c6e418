#include "kernels/common/arguments.h"
#include "kernels/parsing/survey.h"

enum { MAX_BLOCK_SIZE = 64, WANTED_BLOCKS = 16, NANOS_PER_FEATURE = 30 };

typedef struct {
  const tr_survey_t *survey;
  tr_status_t (*visit)(const tr_survey_t *survey, int64_t example, tr_tally_t *tallies);
  tr_mutex_t mutex;  // Guards the rest.
  tr_status_t status;
  int64_t failed_example;  // The first one, so that the error does not depend on the threads.
} pass_t;

static void record_failure(pass_t *pass, int64_t example, tr_status_t status) {
  tr_lock(&pass->mutex);
  bool is_first = !pass->status || example < pass->failed_example;
  tr_status_free(is_first ? pass->status : status);
  if (is_first) {
    pass->status = status;
    pass->failed_example = example;
  }
  tr_unlock(&pass->mutex);
}

static void visit_blocks(void *context, int64_t begin, int64_t end) {
  pass_t *pass = context;
  const tr_survey_t *survey = pass->survey;
  int64_t last = TR_MIN(end * survey->block_size, survey->examples->messages->count);
  for (int64_t example = begin * survey->block_size; example < last; example++) {
    tr_status_t status = pass->visit(survey, example, tr_survey_tallies(survey, example / survey->block_size));
    if (status) {
      record_failure(pass, example, status);
      return;
    }
  }
}

static tr_status_t run_pass(pass_t pass) {
  const tr_survey_t *survey = pass.survey;
  const tr_examples_t *examples = survey->examples;
  double first_size = survey->block_count ? (double)tr_tensor_string(examples->messages, 0).size : 0;
  double example_nanos = NANOS_PER_FEATURE * examples->feature_count + first_size / 4;
  tr_call_shard(survey->call, survey->block_count, (double)survey->block_size * example_nanos, visit_blocks, &pass);
  if (pass.status && examples->names && examples->names->count) {
    return tr_status_annotate(pass.status, "example '%s'", tr_tensor_string(examples->names, pass.failed_example).data);
  }
  return tr_status_annotate(pass.status, "example %" PRId64, pass.failed_example);
}

// Gives each block the place where its values start, and the block after the last one the totals.
static void sum_tallies(const tr_survey_t *survey) {
  tr_tally_t *totals = tr_survey_tallies(survey, survey->block_count);
  for (int64_t block = 0; block < survey->block_count; block++) {
    tr_tally_t *tallies = tr_survey_tallies(survey, block);
    for (int i = 0; i < survey->examples->feature_count; i++) {
      tr_tally_t before = totals[i];
      totals[i] = (tr_tally_t){before.values + tallies[i].values, before.steps + tallies[i].steps,
                               TR_MAX(before.most_values, tallies[i].most_values),
                               TR_MAX(before.most_steps, tallies[i].most_steps)};
      tallies[i] = before;
    }
  }
}

static tr_status_t check_dense(const tr_feature_t *feature, int64_t *out_element_count) {
  TR_TRY(tr_shape_count(feature->shape, out_element_count));
  if (feature->is_list) return TR_OK;
  TR_REQUIRE(!feature->has_rows || feature->fallback->count == 1, "its padding must be one element, not of shape %s",
             TR_TENSOR_SHAPE_TEXT(feature->fallback));
  if (feature->has_rows || feature->fallback->count == 0) return TR_OK;
  return tr_check_shape(feature->fallback, "its default", feature->shape);
}

typedef struct {
  tr_survey_t survey;
  tr_arena_t arena;
} setup_t;

static void deinit_setup(setup_t *setup) { tr_arena_deinit(&setup->arena); }

static tr_status_t index_features(void *context) {
  tr_survey_t *survey = &((setup_t *)context)->survey;
  tr_arena_t *arena = &((setup_t *)context)->arena;
  int count = survey->examples->feature_count;
  survey->next_with_key = TR_ARENA_NEW(arena, int32_t, count);
  survey->element_counts = TR_ARENA_NEW(arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    const tr_feature_t *feature = &survey->examples->features[i];
    int32_t first = tr_index_add(&survey->by_key[feature->is_list], arena, feature->key, i);
    survey->next_with_key[i] = first == i ? -1 : survey->next_with_key[first];
    if (first != i) survey->next_with_key[first] = i;
    tr_status_t status = feature->layout == TR_DENSE_FEATURE ? check_dense(feature, &survey->element_counts[i]) : TR_OK;
    if (status) return tr_status_annotate(status, "feature '%.*s'", TR_STR_ARGS(feature->key));
  }
  return TR_OK;
}

tr_status_t tr_examples_parse(const tr_call_t *call, const tr_examples_t *examples) {
  const tr_tensor_t *messages = examples->messages;
  TR_TRY(tr_check_rank_between(messages, "serialized", 0, 1));
  if (examples->names && examples->names->count) {
    TR_TRY(tr_check_shape(examples->names, "the names", tr_tensor_shape(messages)));
  }
  TR_CLEANUP(deinit_setup) setup_t setup = {.survey = {.call = call, .examples = examples}};
  tr_survey_t *survey = &setup.survey;
  TR_TRY(tr_arena_guard(&setup.arena, index_features, &setup));
  survey->block_size = TR_MIN(messages->count / WANTED_BLOCKS + 1, MAX_BLOCK_SIZE);
  survey->block_count = (messages->count + survey->block_size - 1) / survey->block_size;

  TR_AUTO_TENSOR cells = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_UINT8,
                          TR_SHAPE(messages->count, examples->feature_count, sizeof(tr_feature_span_t)), &cells));
  survey->cells = tr_tensor_data(&cells);
  TR_AUTO_TENSOR tallies = {0};
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), TR_UINT8,
                                TR_SHAPE(survey->block_count + 1, examples->feature_count, sizeof(tr_tally_t)),
                                &tallies));
  survey->tallies = tr_tensor_data(&tallies);

  TR_TRY(run_pass((pass_t){.survey = survey, .visit = tr_survey_example}));
  sum_tallies(survey);
  for (int i = 0; i < examples->feature_count; i++) {
    TR_TRY(tr_make_feature_outputs(survey, &examples->features[i], &tr_survey_tallies(survey, survey->block_count)[i]));
  }
  return run_pass((pass_t){.survey = survey, .visit = tr_fill_example});
}
