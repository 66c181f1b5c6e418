#include "kernels/parsing/survey.h"

#include "kernels/parsing/feature.h"

enum {
  FIRST_FIELD = TR_WIRE_TAG(1, TR_WIRE_BYTES),   // The features of an example, an entry of their map, or its key.
  SECOND_FIELD = TR_WIRE_TAG(2, TR_WIRE_BYTES),  // The feature lists of an example, or the value of an entry.
};

// Points the cells of the wanted features at their Feature or FeatureList. The last entry with a key counts.
static bool find_entries(const tr_survey_t *survey, const tr_index_t *by_key, tr_str_t map, tr_feature_span_t *cells) {
  uint64_t tag;
  for (tr_str_t entry; map.size;) {
    if (!tr_wire_read_field(&map, &tag, &entry) || tag != FIRST_FIELD) return false;
    tr_str_t key = {"", 0};
    tr_str_t value = {"", 0};
    for (tr_str_t field; entry.size;) {
      if (!tr_wire_read_field(&entry, &tag, &field) || (tag != FIRST_FIELD && tag != SECOND_FIELD)) return false;
      *(tag == FIRST_FIELD ? &key : &value) = field;
    }
    for (int32_t i = tr_index_get(by_key, key); i >= 0; i = survey->next_with_key[i]) {
      // A dense Feature with no list counts as absent, but not in the context of a sequence.
      const tr_examples_t *examples = survey->examples;
      if (!value.size && !examples->are_sequences && examples->features[i].layout == TR_DENSE_FEATURE) continue;
      cells[i] = (tr_feature_span_t){value.data, (uint32_t)value.size, 0};
    }
  }
  return true;
}

static bool find_features(const tr_survey_t *survey, tr_str_t message, tr_feature_span_t *cells) {
  if (message.size > INT32_MAX) return false;
  uint64_t tag;
  for (tr_str_t map; message.size;) {
    if (!tr_wire_read_field(&message, &tag, &map)) return false;
    bool has_lists = tag == SECOND_FIELD && survey->examples->are_sequences;
    if ((tag == FIRST_FIELD || has_lists) && !find_entries(survey, &survey->by_key[has_lists], map, cells))
      return false;
  }
  return true;
}

TR_ALWAYS_INLINE tr_status_t measure(const tr_feature_t *feature, tr_str_t bytes, tr_tally_t *tally,
                                     tr_values_t *out_values) {
  TR_REQUIRE(tr_feature_measure(bytes, out_values), "it is malformed");
  TR_REQUIRE(!out_values->dtype || out_values->dtype == feature->dtype, "it holds %s, not %s",
             tr_dtype_name(out_values->dtype), tr_dtype_name(feature->dtype));
  tally->values += out_values->count;
  tally->most_values = TR_MAX(tally->most_values, out_values->count);
  return TR_OK;
}

static TR_FAILS tr_status_t wrong_count(const tr_feature_t *feature, int64_t count) {
  return tr_invalid("its %" PRId64 " values do not make %s of shape %s", count, feature->has_rows ? "rows" : "a tensor",
                    TR_SHAPE_TEXT(feature->shape));
}

static tr_status_t survey_list(const tr_feature_t *feature, int64_t element_count, tr_feature_span_t *cell,
                               tr_tally_t *tally) {
  bool is_dense = feature->layout == TR_DENSE_FEATURE;
  if (!cell->data) {
    TR_REQUIRE(!is_dense || feature->may_be_absent, "the list is required but could not be found");
    return TR_OK;
  }
  uint64_t tag;
  for (tr_str_t steps = {cell->data, cell->size}, step; cell->data && steps.size; cell->count++) {
    TR_REQUIRE(tr_wire_read_field(&steps, &tag, &step) && tag == FIRST_FIELD, "the list is malformed");
    tr_values_t values;
    tr_status_t status = measure(feature, step, tally, &values);
    if (!status && is_dense && values.count != element_count) status = wrong_count(feature, values.count);
    if (status) return tr_status_annotate(status, "step %d", cell->count);
  }
  tally->steps += cell->count;
  tally->most_steps = TR_MAX(tally->most_steps, cell->count);
  return TR_OK;
}

static tr_status_t survey_feature(const tr_survey_t *survey, int index, tr_feature_span_t *cell, tr_tally_t *tally) {
  const tr_feature_t *feature = &survey->examples->features[index];
  int64_t element_count = survey->element_counts[index];
  if (feature->is_list) return survey_list(feature, element_count, cell, tally);
  bool is_present = cell->data;
  tr_values_t values;
  TR_TRY(measure(feature, is_present ? (tr_str_t){cell->data, cell->size} : tr_str(""), tally, &values));
  *cell = (tr_feature_span_t){values.list.data, (uint32_t)values.list.size, (int32_t)values.count};
  if (feature->layout != TR_DENSE_FEATURE) return TR_OK;
  if (!is_present) {
    TR_REQUIRE(feature->fallback->count, "it is required but could not be found");
    return TR_OK;
  }
  bool fits = feature->has_rows && element_count ? values.count % element_count == 0 : values.count == element_count;
  return fits ? TR_OK : wrong_count(feature, values.count);
}

tr_status_t tr_survey_example(const tr_survey_t *survey, int64_t example, tr_tally_t *tallies) {
  const tr_examples_t *examples = survey->examples;
  tr_feature_span_t *cells = tr_survey_cells(survey, example);
  memset(cells, 0, (size_t)examples->feature_count * sizeof *cells);
  TR_REQUIRE(find_features(survey, tr_tensor_string(examples->messages, example), cells), "it is not a serialized %s",
             examples->are_sequences ? "SequenceExample" : "Example");
  for (int i = 0; i < examples->feature_count; i++) {
    tr_status_t status = survey_feature(survey, i, &cells[i], &tallies[i]);
    if (status) return tr_status_annotate(status, "feature '%.*s'", TR_STR_ARGS(examples->features[i].key));
  }
  return TR_OK;
}
