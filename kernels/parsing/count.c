#include "kernels/parsing/feature.h"
#include "kernels/parsing/parser.h"

enum {
  FIRST_FIELD = TR_WIRE_TAG(1, TR_WIRE_BYTES),   // The features of an example, an entry of their map, or its key.
  SECOND_FIELD = TR_WIRE_TAG(2, TR_WIRE_BYTES),  // The feature lists of an example, or the value of an entry.
};

// Points the spans of the wanted features at their Feature or FeatureList. The last entry with a key counts.
static bool find_entries(const tr_example_parser_t *parser, const tr_index_t *by_key, tr_str_t map,
                         tr_feature_span_t *spans) {
  uint64_t tag;
  for (tr_str_t entry; map.size;) {
    if (!tr_wire_read_field(&map, &tag, &entry) || tag != FIRST_FIELD) return false;
    tr_str_t key = {"", 0};
    tr_str_t value = {"", 0};
    for (tr_str_t field; entry.size;) {
      if (!tr_wire_read_field(&entry, &tag, &field) || (tag != FIRST_FIELD && tag != SECOND_FIELD)) return false;
      *(tag == FIRST_FIELD ? &key : &value) = field;
    }
    for (int32_t i = tr_index_get(by_key, key); i >= 0; i = parser->next_with_key[i]) {
      // A dense Feature with no list counts as absent, but not in the context of a sequence.
      const tr_examples_t *examples = parser->examples;
      if (!value.size && !examples->are_sequences && examples->features[i].layout == TR_DENSE_FEATURE) continue;
      spans[i] = (tr_feature_span_t){value.data, (uint32_t)value.size, 0};
    }
  }
  return true;
}

static bool find_features(const tr_example_parser_t *parser, tr_str_t message, tr_feature_span_t *spans) {
  if (message.size > INT32_MAX) return false;
  uint64_t tag;
  for (tr_str_t map; message.size;) {
    if (!tr_wire_read_field(&message, &tag, &map)) return false;
    bool has_lists = tag == SECOND_FIELD && parser->examples->are_sequences;
    if ((tag == FIRST_FIELD || has_lists) && !find_entries(parser, &parser->by_key[has_lists], map, spans))
      return false;
  }
  return true;
}

TR_ALWAYS_INLINE tr_status_t measure(const tr_feature_t *feature, tr_str_t bytes, tr_feature_counts_t *counts,
                                     tr_values_t *out_values) {
  TR_REQUIRE(tr_feature_measure(bytes, out_values), "it is malformed");
  TR_REQUIRE(!out_values->dtype || out_values->dtype == feature->dtype, "it holds %s, not %s",
             tr_dtype_name(out_values->dtype), tr_dtype_name(feature->dtype));
  counts->values += out_values->count;
  counts->most_values = TR_MAX(counts->most_values, out_values->count);
  return TR_OK;
}

static TR_FAILS tr_status_t wrong_count(const tr_feature_t *feature, int64_t count) {
  return tr_invalid("its %" PRId64 " values do not make %s of shape %s", count, feature->has_rows ? "rows" : "a tensor",
                    TR_SHAPE_TEXT(feature->shape));
}

static tr_status_t count_list(const tr_feature_t *feature, int64_t element_count, tr_feature_span_t *span,
                              tr_feature_counts_t *counts) {
  bool is_dense = feature->layout == TR_DENSE_FEATURE;
  if (!span->data) {
    TR_REQUIRE(!is_dense || feature->may_be_absent, "the list is required but could not be found");
    return TR_OK;
  }
  uint64_t tag;
  for (tr_str_t steps = {span->data, span->size}, step; span->data && steps.size; span->count++) {
    TR_REQUIRE(tr_wire_read_field(&steps, &tag, &step) && tag == FIRST_FIELD, "the list is malformed");
    tr_values_t values;
    tr_status_t status = measure(feature, step, counts, &values);
    if (!status && is_dense && values.count != element_count) status = wrong_count(feature, values.count);
    if (status) return tr_status_annotate(status, "step %d", span->count);
  }
  counts->steps += span->count;
  counts->most_steps = TR_MAX(counts->most_steps, span->count);
  return TR_OK;
}

static tr_status_t count_feature(const tr_example_parser_t *parser, int index, tr_feature_span_t *span,
                                 tr_feature_counts_t *counts) {
  const tr_feature_t *feature = &parser->examples->features[index];
  int64_t element_count = parser->element_counts[index];
  if (feature->is_list) return count_list(feature, element_count, span, counts);
  bool is_present = span->data;
  tr_values_t values;
  TR_TRY(measure(feature, is_present ? (tr_str_t){span->data, span->size} : tr_str(""), counts, &values));
  *span = (tr_feature_span_t){values.list.data, (uint32_t)values.list.size, (int32_t)values.count};
  if (feature->layout != TR_DENSE_FEATURE) return TR_OK;
  if (!is_present) {
    TR_REQUIRE(feature->fallback->count, "it is required but could not be found");
    return TR_OK;
  }
  bool fits = feature->has_rows && element_count ? values.count % element_count == 0 : values.count == element_count;
  return fits ? TR_OK : wrong_count(feature, values.count);
}

tr_status_t tr_count_example(const tr_example_parser_t *parser, int64_t example, tr_feature_counts_t *counts) {
  const tr_examples_t *examples = parser->examples;
  tr_feature_span_t *spans = tr_parser_spans(parser, example);
  memset(spans, 0, (size_t)examples->feature_count * sizeof *spans);
  TR_REQUIRE(find_features(parser, tr_tensor_string(examples->messages, example), spans), "it is not a serialized %s",
             examples->are_sequences ? "SequenceExample" : "Example");
  for (int i = 0; i < examples->feature_count; i++) {
    tr_status_t status = count_feature(parser, i, &spans[i], &counts[i]);
    if (status) return tr_status_annotate(status, "feature '%.*s'", TR_STR_ARGS(examples->features[i].key));
  }
  return TR_OK;
}
