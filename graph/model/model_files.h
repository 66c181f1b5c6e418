// The files that make up a saved model, wherever io/files/files.h reaches. A file's "name" is its path within a
// SavedModel's folder.
#pragma once

#include "io/files/files.h"

// The prefix of a SavedModel's checkpoint within its folder.
#define TR_VARIABLES_PREFIX "variables/variables"

// Gives "FOLDER/NAME".
tr_status_t tr_model_file_path(const char *folder, const char *name, tr_path_t *out_path);

// Gives the name of the file that holds a SavedModel's graphs, or NULL if the folder has none.
tr_status_t tr_saved_model_find_graph(const tr_files_t *files, const char *folder, const char **out_name);

// Gives what a restore must be given to read the checkpoint that a Saver has written to `prefix`, or an empty path if
// there is none. Data files without their index count, so that the restore fails and names it.
tr_status_t tr_model_find_checkpoint(const tr_files_t *files, const char *prefix, tr_path_t *out_checkpoint);

typedef struct {
  tr_status_t (*visit)(void *context, const tr_path_t *path, const char *name);
  void *context;
} tr_file_visitor_t;

// Visits the files of the checkpoint at `prefix`, under the names that they would have in a SavedModel.
tr_status_t tr_model_visit_checkpoint(const tr_files_t *files, const char *prefix, tr_file_visitor_t visitor);

// Visits the files of a SavedModel that do not depend on its weights, except for the one with its graphs: assets,
// Keras's and TF Hub's descriptions, and debug information.
tr_status_t tr_saved_model_visit_parts(const tr_files_t *files, const char *folder, tr_file_visitor_t visitor);

// Removes a SavedModel's files as far as it can, and first the one with its graphs. Other files stay.
void tr_saved_model_remove(const tr_files_t *files, const char *folder);

// Calls `use` for each piece of a file in turn, and once for an empty file.
tr_status_t tr_model_file_read(const tr_files_t *files, const tr_path_t *path, size_t piece_size,
                               tr_status_t (*use)(void *context, uint64_t offset, tr_str_t piece), void *context);
