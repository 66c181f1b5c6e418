#include "services/jobs/job_model.h"

#include "graph/model/export.h"
#include "graph/model/model_files.h"
#include "graph/model/restore.h"

static bool is_uploaded(const tr_job_model_t *model) {
  return model->options.spec && model->options.spec->model && *model->options.spec->model->upload_id;
}

// The limits on a path that the client has chosen.
static tr_files_t clients_files(const tr_job_model_t *model) {
  const tr_device_t *device = model->options.device;
  return (tr_files_t){device->allowed_folders, device->memory, .cancel = model->options.cancel};
}

static tr_files_t source_files(const tr_job_model_t *model) {
  tr_files_t files = clients_files(model);
  if (is_uploaded(model)) files.allowed_folders = NULL;
  return files;
}

static tr_export_target_t export_target(const tr_job_model_t *model) {
  return (tr_export_target_t){clients_files(model), model->options.spec->export_folder, model->options.job_id};
}

static tr_status_t uploaded_prefix(const tr_job_model_t *model, tr_path_t *out_prefix) {
  return tr_model_file_path(model->options.spec->model->folder, TR_VARIABLES_PREFIX, out_prefix);
}

static tr_status_t create_restore(tr_job_model_t *model, const tr_model_saver_t *saver) {
  tr_files_t files = source_files(model);
  tr_path_t prefix;
  tr_path_t checkpoint;
  if (is_uploaded(model)) {
    TR_TRY(uploaded_prefix(model, &prefix));
    TR_TRY(tr_model_find_checkpoint(&files, prefix.text, &checkpoint));
    TR_REQUIRE(*checkpoint.text, "the upload has no checkpoint " TR_VARIABLES_PREFIX);
  }
  TR_TRY(tr_restore_create(saver, &files, is_uploaded(model) ? checkpoint.text : NULL, TR_TRANSFER_IN_PIECES,
                           &model->restore));
  return tr_session_add_nodes(model->options.session, model->restore->nodes);
}

static tr_status_t create_export(tr_job_model_t *model, const tr_model_saver_t *saver) {
  tr_export_options_t options = {saver, source_files(model), model->options.spec->model->folder, export_target(model)};
  TR_TRY(tr_export_create(&options, TR_TRANSFER_IN_PIECES, &model->export));
  return tr_session_add_nodes(model->options.session, model->export->nodes);
}

tr_status_t tr_job_model_init(tr_job_model_t *model, const tr_job_model_options_t *options) {
  *model = (tr_job_model_t){.options = *options};
  const Tryst__V1__Model *given = options->spec->model;
  if (!given) return TR_OK;
  tr_model_saver_t saver = {options->graph,         tr_session_graph(options->session)->ops,
                            given->filename_tensor, given->restore_op,
                            given->save_op,         given->checkpoint};
  if (*given->restore_op) TR_TRY(tr_status_annotate(create_restore(model, &saver), "restoring the variables"));
  return *options->spec->export_folder ? tr_status_annotate(create_export(model, &saver), "export") : TR_OK;
}

void tr_job_model_deinit(tr_job_model_t *model) {
  tr_transfer_destroy(&model->restore);
  tr_transfer_destroy(&model->export);
}

tr_status_t tr_job_model_verify(const tr_job_model_t *model) {
  return model->restore ? tr_status_annotate(tr_restore_verify(model->restore), "the model's checkpoint") : TR_OK;
}

tr_status_t tr_job_model_check_export(const tr_job_model_t *model, tr_path_t *out_folder) {
  tr_export_target_t target = export_target(model);
  return tr_export_folder_check(&target, out_folder);
}

tr_status_t tr_job_model_add_provenance(const tr_job_model_t *model, tr_provenance_t *provenance) {
  if (!model->restore) return TR_OK;
  if (!is_uploaded(model)) {
    tr_provenance_add_shared_weights(provenance, model->options.spec->model->checkpoint);
    return TR_OK;
  }
  tr_files_t files = source_files(model);
  tr_path_t prefix;
  TR_TRY(uploaded_prefix(model, &prefix));
  return tr_provenance_add_weights(provenance, &files, prefix.text);
}

// The session caches the prepared graph, so the next piece finds it ready.
static tr_status_t proceed(void *context) {
  tr_job_model_t *model = context;
  tr_transfer_t *transfer = *model->running;
  const tr_transfer_step_t *step = NULL;
  model->is_in_step = false;
  if (transfer) TR_TRY(transfer->next(transfer, tr_chain_fetched(model->chain), &step));
  if (!step) {
    tr_transfer_destroy(model->running);
    model->running = NULL;
    return model->then.run(model->then.context);
  }
  TR_AUTO_PREPARED_GRAPH *prepared = NULL;
  TR_TRY(tr_master_prepare_graph(model->options.master, model->options.session,
                                 &(tr_prepared_graph_spec_t){.signature = step->signature}, &prepared));
  model->is_in_step = true;
  return tr_chain_run(model->chain, prepared, step->feeds, (tr_continuation_t){proceed, model});
}

static tr_status_t start(tr_job_model_t *model, tr_transfer_t **transfer, tr_chain_t *chain, tr_continuation_t then) {
  model->running = transfer;
  model->chain = chain;
  model->then = then;
  return proceed(model);
}

tr_status_t tr_job_model_restore(tr_job_model_t *model, tr_chain_t *chain, tr_continuation_t then) {
  return start(model, &model->restore, chain, then);
}

tr_status_t tr_job_model_export(tr_job_model_t *model, tr_chain_t *chain, tr_continuation_t then) {
  return start(model, &model->export, chain, then);
}

tr_status_t tr_job_model_recover(tr_job_model_t *model, tr_status_t status) {
  if (!model->running) return status;
  tr_transfer_t *transfer = *model->running;
  bool is_restore = model->running == &model->restore;
  if (model->is_in_step && tr_may_be_unknown_op(status) && transfer->fall_back(transfer)) {
    tr_status_free(status);
    status = proceed(model);
  }
  return is_restore ? tr_status_annotate(status, "restoring the variables") : status;
}
