// Reads a feed's value from a literal or a file, and converts it to the dtype of the tensor that it is fed to.
#include "api/array.h"
#include "api/graph.h"
#include "graph/placeholder.h"
#include "io/files/user_files.h"
#include "tensor/coerce.h"

static tr_status_t read_value(const char *value, tr_dtype_t dtype, tryst_array_t **out_array) {
  bool is_quoted = value[0] && strchr("\"'[", value[0]);
  if (tr_has_extension(value, ".npy") || tr_has_extension(value, ".npz") ||
      (dtype != TR_STRING && strchr(value, '/'))) {
    TR_TRY(tryst_array_load(value, out_array));
    return dtype ? tr_status_annotate(tr_tensor_coerce(&(*out_array)->tensor, dtype), "%s", value) : TR_OK;
  }
  TR_REQUIRE(dtype, "the graph does not tell its dtype, so it must come from a .npy file");
  if (dtype == TR_STRING && !is_quoted) {
    TR_TRY(tryst_array_create(TRYST_DTYPE_STRING, 0, NULL, NULL, out_array));
    return tryst_array_set_string(*out_array, 0, value, strlen(value));
  }
  return tr_status_annotate(tryst_array_parse((tryst_dtype_t)dtype, value, out_array),
                            "'%.60s' is no .npy file and no %s literal", value, tr_dtype_name(dtype));
}

static tr_status_t find_type(const tryst_graph_t *graph, const char *name, tr_tensor_type_t *out_type) {
  const char *tensor;
  TR_TRY(tr_graph_resolve_input(graph, name, &tensor));
  return tr_model_tensor_type(&graph->model, tensor, out_type);
}

tryst_status_t tryst_graph_fit_feed(const tryst_graph_t *graph, const char *name, tryst_array_t *array) {
  tr_tensor_type_t type;
  TR_TRY(find_type(graph, name, &type));
  TR_TRY(tr_placeholder_check(type.shape, &array->tensor));
  return type.dtype ? tr_tensor_coerce(&array->tensor, type.dtype) : TR_OK;
}

tryst_status_t tryst_graph_read_feed(const tryst_graph_t *graph, const char *name, const char *value,
                                     tryst_array_t **out_array) {
  *out_array = NULL;
  tr_tensor_type_t type;
  TR_TRY(find_type(graph, name, &type));
  TR_AUTO(array) *array = NULL;
  TR_TRY(read_value(value, type.dtype, &array));
  TR_TRY(tr_placeholder_check(type.shape, &array->tensor));
  *out_array = TR_TAKE(array);
  return TR_OK;
}
