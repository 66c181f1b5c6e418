// Writes a SavedModel that has the graphs and the assets of another, and the present values of a session's state.
//
// The state is whatever the model's own saver would save. The old checkpoint's other entries are kept, such as
// TensorFlow 2's object graph, and the variables that only the model's other graphs have.
#pragma once

#include "graph/model/export_folder.h"
#include "graph/model/saver.h"
#include "graph/model/transfer.h"

// Whatever this points to is borrowed for the life of the transfer, except `saver`, which is needed only as long as the
// transfer's nodes are.
typedef struct {
  const tr_model_saver_t *saver;
  tr_files_t source_files;
  const char *source;  // The folder of the SavedModel that the session has loaded.
  tr_export_target_t target;
} tr_export_options_t;

// Fails if the model cannot be exported. The target is not touched before the first step is asked for. Transfers of one
// model in one mode have the same nodes. Destroy the transfer whatever the result, which removes an unfinished export.
tr_status_t tr_export_create(const tr_export_options_t *options, tr_transfer_mode_t mode, tr_transfer_t **out_export);
