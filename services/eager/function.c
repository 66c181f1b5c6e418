#include "services/eager/function.h"

#include "base/alloc.h"
#include "master/session.h"

static void destroy(tr_object_t *object) {
  tr_eager_function_t *function = (tr_eager_function_t *)object;
  tr_release((tr_object_t *)function->partition);
  tr_functions_close(function->callees);
  if (function->session)
    tr_master_close_session(function->master, function->session,
                            tr_error(TR_CANCELLED, "the function has been dropped"));
  tr_prepared_graph_release(&function->prepared);
  tr_session_release(&function->session);
  tr_context_view_release(&function->view);
  tr_arena_deinit(&function->arena);
  tr_free(function);
}

tr_eager_function_t *tr_eager_function_create(tr_str_t key, uint64_t serial, tr_context_view_t *view) {
  static const tr_class_t type = {"instantiated function", destroy};
  tr_eager_function_t *function = tr_alloc_array(1, sizeof *function + key.size);
  if (!function) return NULL;
  tr_object_init(&function->object, &type);
  function->key = (tr_str_t){memcpy(function + 1, key.data, key.size), key.size};
  function->serial = serial;
  function->view = (tr_context_view_t *)tr_retain(&view->object);
  return function;
}

bool tr_eager_function_suits(const tr_eager_function_t *function, const tr_context_view_t *view) {
  return function->view == view || (function->partition && function->view->session == view->session);
}
