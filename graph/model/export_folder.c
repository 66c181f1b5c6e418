#include "graph/model/export_folder.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "graph/model/model_files.h"

#define HOLDER "tryst-export"
#define CLAIM_FILE HOLDER ".lock"  // It is there from the start of an export until its end.
#define JOB_FILE "tryst-job.txt"   // It has the id of the job that has written the model.

enum { PIECE_SIZE = 1 << 20 };

// Gives the folder's canonical path, and whether it is a local one that does not exist yet.
static tr_status_t locate(const tr_export_target_t *target, tr_path_t *out_path, bool *out_is_new) {
  const tr_files_t *files = &target->files;
  TR_REQUIRE(*target->path, "the folder is missing");
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(target->path), "", &path));
  TR_TRY(tr_files_admit(files, &path));
  if (tr_path_is_in_store(path.text)) return tr_files_real_folder(files, &path, out_path);
  for (size_t size = strlen(path.text); size > 1 && path.text[size - 1] == '/';) path.text[--size] = '\0';
  bool is_folder;
  TR_TRY(tr_files_is_folder(files, &path, &is_folder));
  if (is_folder) return tr_files_real_folder(files, &path, out_path);
  const char *name = basename(path.text);
  TR_REQUIRE(strcmp(name, ".") != 0 && strcmp(name, "..") != 0, "'%s' does not exist", path.text);
  tr_path_t parent;
  tr_path_folder(&path, &parent);
  TR_TRY(tr_files_make_folder(files, &parent, &parent));
  TR_AUTO_BUF names = {0};  // They are sorted. Only a listing shows a symbolic link that leads nowhere.
  TR_TRY(tr_files_list(files, &parent, name, &names));
  if (names.size && strcmp(names.data, name) == 0)
    return tr_error(TR_ALREADY_EXISTS, "'%s' is not a folder", path.text);
  *out_is_new = true;
  return tr_model_file_path(parent.text, name, out_path);
}

static tr_status_t is_of_this_job(const tr_export_folder_t *folder, bool *out_is_own) {
  const tr_export_target_t *target = &folder->target;
  tr_path_t path;
  tr_file_info_t info;
  TR_TRY(tr_model_file_path(folder->draft.text, JOB_FILE, &path));
  TR_TRY(tr_files_stat(&target->files, &path, &info));
  *out_is_own = false;
  if (!target->job || !info.exists) return TR_OK;
  TR_AUTO_FILE file = {0};
  char id[64];
  size_t size = 0;
  TR_TRY(tr_file_open(&target->files, &path, &file));
  TR_TRY(tr_file_read_some(&target->files, &file, 0, id, sizeof id, &size));
  *out_is_own = tr_str_is((tr_str_t){id, size}, target->job);
  return TR_OK;
}

static bool is_in_place(const tr_export_folder_t *folder) { return strcmp(folder->draft.text, folder->path.text) == 0; }

static tr_status_t check_free(const tr_export_folder_t *folder) {
  const tr_files_t *files = &folder->target.files;
  TR_AUTO_BUF names = {0};
  TR_TRY(tr_files_list(files, &folder->draft, "", &names));
  if (!names.size) return TR_OK;
  bool is_own = false;
  TR_TRY(is_of_this_job(folder, &is_own));
  const char *graph = NULL;
  if (is_in_place(folder)) TR_TRY(tr_saved_model_find_graph(files, folder->draft.text, &graph));
  bool is_unfinished = false;
  for (tr_str_t rest = tr_buf_str(&names); !graph && rest.size;)
    is_unfinished |= tr_str_is(tr_str_split(&rest, '\0'), CLAIM_FILE);
  if (is_own || is_unfinished) return TR_OK;
  return tr_error(TR_ALREADY_EXISTS, "'%s' %s, and an export replaces nothing: choose a new or empty folder",
                  folder->draft.text, graph ? "holds a SavedModel" : "is not empty");
}

static void remove_file(const tr_files_t *files, const tr_path_t *folder, const char *name) {
  tr_path_t path;
  tr_status_t status = tr_model_file_path(folder->text, name, &path);
  if (!status) tr_files_remove(files, &path);
  tr_status_free(status);
}

static void clear(const tr_export_folder_t *folder, const tr_files_t *files) {
  tr_saved_model_remove(files, folder->draft.text);
  remove_file(files, &folder->draft, JOB_FILE);
}

tr_status_t tr_export_folder_open(const tr_export_target_t *target, tr_export_folder_t *out_folder) {
  *out_folder = (tr_export_folder_t){.target = *target};
  bool is_new = false;
  TR_TRY(locate(target, &out_folder->path, &is_new));
  TR_TRY(tr_path_make(tr_str(out_folder->path.text), is_new ? TR_TEMP_FILE_MARK "export" : "", &out_folder->draft));
  TR_TRY(check_free(out_folder));
  char owner[32];
  snprintf(owner, sizeof owner, "%016" PRIx64, tr_random_id());
  TR_TRY(tr_claim_acquire(&target->files, out_folder->draft.text, HOLDER, target->job ? target->job : owner,
                          &out_folder->claim));
  out_folder->is_claimed = true;
  TR_TRY(check_free(out_folder));  // Another export may have ended just before the claim.
  out_folder->has_unfinished_model = true;
  clear(out_folder, &target->files);
  return tr_files_abort_uploads(&target->files, &out_folder->draft, "");
}

typedef struct {
  tr_export_folder_t *folder;
  const tr_files_t *source_files;
  tr_temp_file_t file;
} copier_t;

static tr_status_t append_piece(void *context, TR_UNUSED uint64_t offset, tr_str_t piece) {
  copier_t *copier = context;
  return tr_temp_file_append(&copier->folder->target.files, &copier->file, piece);
}

static tr_status_t copy_file(void *context, const tr_path_t *source, const char *name) {
  copier_t *copier = context;
  const tr_files_t *files = &copier->folder->target.files;
  tr_path_t path;
  TR_TRY(tr_model_file_path(copier->folder->draft.text, name, &path));
  tr_status_t status = tr_temp_file_create(files, &path, &copier->file);
  if (!status) status = tr_model_file_read(copier->source_files, source, PIECE_SIZE, append_piece, copier);
  if (!status) status = tr_temp_file_finish(files, &copier->file);
  if (!status) status = tr_temp_file_publish(files, &copier->file);
  tr_temp_file_deinit(&copier->file);
  return status;
}

tr_status_t tr_export_folder_commit(tr_export_folder_t *folder, const tr_files_t *source_files, const char *source) {
  const tr_export_target_t *target = &folder->target;
  copier_t copier = {.folder = folder, .source_files = source_files};
  TR_TRY(tr_saved_model_visit_parts(source_files, source, (tr_file_visitor_t){copy_file, &copier}));
  tr_path_t path;
  TR_TRY(tr_model_file_path(folder->draft.text, JOB_FILE, &path));
  if (target->job) TR_TRY(tr_file_write_all(&target->files, &path, tr_str(target->job)));
  const char *graph;
  TR_TRY(tr_saved_model_find_graph(source_files, source, &graph));
  if (!graph) return tr_error(TR_NOT_FOUND, "'%s' no longer has a saved_model.pb", source);
  TR_TRY(tr_model_file_path(source, graph, &path));
  TR_TRY(tr_claim_check(&target->files, &folder->claim));
  TR_TRY(copy_file(&copier, &path, graph));
  if (!is_in_place(folder)) TR_TRY(tr_files_rename(&target->files, &folder->draft, &folder->path));
  folder->draft = folder->path;
  folder->has_unfinished_model = false;
  return TR_OK;
}

void tr_export_folder_close(tr_export_folder_t *folder) {
  if (!folder->is_claimed) return;
  tr_files_t files = folder->target.files;
  files.cancel = NULL;
  tr_status_t loss = tr_claim_check(&files, &folder->claim);
  if (!loss && folder->has_unfinished_model) clear(folder, &files);
  if (!loss) remove_file(&files, &folder->draft, CLAIM_FILE);
  tr_status_free(loss);
  tr_claim_release(&folder->claim);
  if (!is_in_place(folder)) tr_files_remove_folder(&files, &folder->draft);
  folder->is_claimed = false;
}

tr_status_t tr_export_folder_check(const tr_export_target_t *target, tr_path_t *out_path) {
  TR_CLEANUP(tr_export_folder_close) tr_export_folder_t folder = {0};
  TR_TRY(tr_export_folder_open(target, &folder));
  *out_path = folder.path;
  return TR_OK;
}
