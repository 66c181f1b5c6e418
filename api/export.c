#include "api/export.h"

#include "api/transfer.h"
#include "graph/model/export.h"
#include "graph/model/load.h"
#include "graph/model/model_files.h"

tr_status_t tr_graph_check_exportable(const tryst_graph_t *graph) {
  const tr_model_t *model = &graph->model;
  TR_REQUIRE(model->format == TR_MODEL_SAVED_MODEL, "only a SavedModel can be exported, and this is a %s",
             tr_model_format_name(model->format));
  TR_REQUIRE(model->folder, "the model was not loaded from a folder");
  TR_TRY(tr_model_check_unchanged(model));
  const char *name;
  TR_TRY(tr_saved_model_find_graph(&(tr_files_t){0}, model->folder, &name));
  TR_REQUIRE(name && strcmp(name, basename(model->path)) == 0, "TensorFlow would not load '%s' from its folder",
             model->path);
  return TR_OK;
}

static tr_export_options_t options_of(const tryst_graph_t *graph, const char *folder) {
  return (tr_export_options_t){&graph->model.saver, .source = graph->model.folder, .target = {.path = folder}};
}

static tr_status_t make_export(void *options, tr_transfer_mode_t mode, tr_transfer_t **out_transfer) {
  return tr_export_create(options, mode, out_transfer);
}

tr_status_t tr_graph_check_export(const tryst_graph_t *graph, const char *folder) {
  TR_TRY(tr_graph_check_exportable(graph));
  tr_export_options_t options = options_of(graph, folder);
  TR_AUTO_TRANSFER *transfer = NULL;
  TR_TRY(tr_export_create(&options, TR_TRANSFER_IN_PIECES, &transfer));
  return tr_export_folder_check(&options.target, &(tr_path_t){0});
}

static tr_status_t export_locked(tryst_session_t *session, const char *folder, int64_t deadline) {
  tr_export_options_t options = options_of(session->graph, folder);
  TR_AUTO_TRANSFER *transfer = NULL;
  TR_TRY(session->has_export_nodes ? tr_export_create(&options, session->export_mode, &transfer)
                                   : tr_session_add_transfer(session, (tr_transfer_maker_t){make_export, &options},
                                                             deadline, &session->export_mode, &transfer));
  session->has_export_nodes = true;
  return tr_session_run_transfer(session, transfer, deadline);
}

tryst_status_t tryst_session_export(tryst_session_t *session, const char *folder, int64_t timeout_ms) {
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_TRY(tr_graph_check_exportable(session->graph));
  tr_lock(&session->mutex);
  tr_status_t status = export_locked(session, folder, deadline);
  tr_unlock(&session->mutex);
  return status;
}
