// What the two passes of examples.h share. The first finds and counts the values of each feature. Then the outputs are
// made at their final sizes, and the second decodes each value straight into its place. Both take the examples in
// blocks, which threads share out.
#pragma once

#include "base/index.h"
#include "kernels/parsing/examples.h"

// One feature of one example: the bytes of its list of values, or of its FeatureList. NULL if it is absent.
typedef struct {
  const char *data;
  uint32_t size;
  int32_t count;  // Of values, or of steps.
} tr_feature_span_t;

// One feature over some examples.
typedef struct {
  int64_t values;
  int64_t steps;
  int64_t most_values;  // In one example, or in one step.
  int64_t most_steps;
} tr_tally_t;

typedef struct {
  const tr_call_t *call;
  const tr_examples_t *examples;
  int64_t block_size;
  int64_t block_count;
  tr_index_t by_key[2];      // Features, and feature lists.
  int32_t *next_with_key;    // For each feature, another that has its key, or -1.
  int64_t *element_counts;   // For each dense feature, those of its shape.
  tr_feature_span_t *cells;  // [example][feature]
  tr_tally_t *tallies;       // [block][feature]. After the first pass, the sums of the blocks before; then the totals.
} tr_survey_t;

static inline tr_tally_t *tr_survey_tallies(const tr_survey_t *survey, int64_t block) {
  return &survey->tallies[block * survey->examples->feature_count];
}

static inline tr_feature_span_t *tr_survey_cells(const tr_survey_t *survey, int64_t example) {
  return &survey->cells[example * survey->examples->feature_count];
}

// The passes, for one example of a block.
tr_status_t tr_survey_example(const tr_survey_t *survey, int64_t example, tr_tally_t *tallies);
tr_status_t tr_fill_example(const tr_survey_t *survey, int64_t example, tr_tally_t *tallies);

tr_status_t tr_make_feature_outputs(const tr_survey_t *survey, const tr_feature_t *feature, const tr_tally_t *total);
