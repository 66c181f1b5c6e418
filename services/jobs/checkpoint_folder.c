#include "services/jobs/checkpoint_folder.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define STEM "job.ckpt-"
#define STATE_FILE "checkpoint"
#define STATE_START "model_checkpoint_path: \"" STEM

static tr_status_t make_path(const tr_checkpoint_folder_t *folder, const char *name, tr_path_t *out_path) {
  tr_path_t suffix;
  snprintf(suffix.text, sizeof suffix.text, "%s%s", *name ? "/" : "", name);
  return tr_path_make(tr_str(folder->path), suffix.text, out_path);
}

tr_status_t tr_checkpoint_folder_prefix(const tr_checkpoint_folder_t *folder, int64_t step, tr_path_t *out_prefix) {
  char name[64];
  snprintf(name, sizeof name, STEM "%" PRId64, step);
  return make_path(folder, name, out_prefix);
}

static tr_status_t refuse_foreign_state(const tr_checkpoint_folder_t *folder, const tr_path_t *path) {
  tr_file_info_t info;
  TR_TRY(tr_files_stat(&folder->files, path, &info));
  if (!info.exists) return TR_OK;
  TR_AUTO_FILE file = {0};
  TR_TRY(tr_file_open(&folder->files, path, &file));
  char start[sizeof STATE_START - 1];
  size_t size;
  TR_TRY(tr_file_read_some(&folder->files, &file, 0, start, sizeof start, &size));
  if (tr_str_is((tr_str_t){start, size}, STATE_START)) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "'%s' was not written by a job, and would be replaced: choose another folder",
                  path->text);
}

// An object store tells whether it may be written to only when something is written.
static tr_status_t probe(const tr_checkpoint_folder_t *folder, const tr_path_t *state) {
  if (!tr_path_is_in_store(folder->path)) {
    TR_AUTO_TEMP_FILE file = {0};
    return tr_temp_file_create(&folder->files, state, &file);
  }
  tr_path_t path;
  TR_TRY(make_path(folder, STATE_FILE TR_TEMP_FILE_MARK "probe", &path));
  TR_TRY(tr_file_write_all(&folder->files, &path, tr_str("")));
  tr_files_remove(&folder->files, &path);
  return TR_OK;
}

tr_status_t tr_checkpoint_folder_prepare(const tr_checkpoint_folder_t *folder, tr_path_t *out_real_path) {
  tr_path_t path;
  TR_TRY(make_path(folder, STATE_FILE, &path));
  TR_REQUIRE(folder->path[0] == '/' || tr_path_is_in_store(folder->path), "'%s' is not an absolute path", folder->path);
  TR_TRY(probe(folder, &path));
  TR_TRY(refuse_foreign_state(folder, &path));
  TR_TRY(make_path(folder, "", &path));
  return tr_files_real_folder(&folder->files, &path, out_real_path);
}

tr_status_t tr_checkpoint_folder_claim(tr_checkpoint_folder_t *folder, const char *job_id) {
  return tr_claim_acquire(&folder->files, folder->path, "job", job_id, &folder->claim);
}

// Gives the step in a file's name and what follows it, or TR_NO_CHECKPOINT.
static int64_t parse_name(const char *name, tr_str_t *out_rest) {
  *out_rest = tr_str(name);
  if (!tr_str_consume(out_rest, STEM) || !isdigit((unsigned char)*out_rest->data)) return TR_NO_CHECKPOINT;
  char *end;
  int64_t step = strtoll(out_rest->data, &end, 10);
  *out_rest = tr_str(end);
  return step;
}

#define FOR_EACH_NAME(name, names) \
  for (const char *name = (names).data; name && name < (names).data + (names).size; name += strlen(name) + 1)

static int compare_descending(const void *a, const void *b) {
  return (*(const int64_t *)a < *(const int64_t *)b) - (*(const int64_t *)a > *(const int64_t *)b);
}

typedef struct {
  tr_path_t folder;
  tr_buf_t names;
  tr_buf_t steps;  // Holds the int64_t steps of the complete checkpoints, the latest first.
  size_t count;
} listing_t;

static void deinit_listing(listing_t *listing) {
  tr_buf_deinit(&listing->names);
  tr_buf_deinit(&listing->steps);
}

static tr_status_t list(const tr_checkpoint_folder_t *folder, listing_t *out_listing) {
  TR_TRY(make_path(folder, "", &out_listing->folder));
  TR_TRY(tr_files_list(&folder->files, &out_listing->folder, STEM, &out_listing->names));
  FOR_EACH_NAME(name, out_listing->names) {
    tr_str_t rest;
    int64_t step = parse_name(name, &rest);
    if (step != TR_NO_CHECKPOINT && tr_str_is(rest, ".index")) tr_buf_append(&out_listing->steps, &step, sizeof step);
  }
  TR_TRY(tr_buf_status(&out_listing->steps));
  out_listing->count = out_listing->steps.size / sizeof(int64_t);
  if (out_listing->count) qsort(out_listing->steps.data, out_listing->count, sizeof(int64_t), compare_descending);
  return TR_OK;
}

tr_status_t tr_checkpoint_folder_find_latest(const tr_checkpoint_folder_t *folder, int64_t *out_step) {
  TR_CLEANUP(deinit_listing) listing_t listing = {0};
  TR_TRY(list(folder, &listing));
  *out_step = listing.count ? *(int64_t *)listing.steps.data : TR_NO_CHECKPOINT;
  return TR_OK;
}

// Writes the file `checkpoint`. The paths are relative, so that the folder can be moved.
static tr_status_t write_state(const tr_checkpoint_folder_t *folder, const listing_t *kept) {
  const int64_t *steps = (const int64_t *)kept->steps.data;
  TR_AUTO_BUF text = {0};
  tr_buf_printf(&text, STATE_START "%" PRId64 "\"\n", steps[0]);
  for (size_t i = kept->count; i-- > 0;)
    tr_buf_printf(&text, "all_model_checkpoint_paths: \"" STEM "%" PRId64 "\"\n", steps[i]);
  TR_TRY(tr_buf_status(&text));
  tr_path_t path;
  TR_TRY(make_path(folder, STATE_FILE, &path));
  TR_AUTO_TEMP_FILE temp_file = {0};
  TR_TRY(tr_temp_file_create(&folder->files, &path, &temp_file));
  TR_TRY(tr_temp_file_append(&folder->files, &temp_file, tr_buf_str(&text)));
  TR_TRY(tr_temp_file_finish(&folder->files, &temp_file));
  return tr_temp_file_publish(&folder->files, &temp_file);
}

// Files that no save has made are left alone.
static bool is_obsolete(const char *name, const listing_t *kept) {
  tr_str_t rest;
  int64_t step = parse_name(name, &rest);
  if (step == TR_NO_CHECKPOINT) return false;
  if (tr_str_consume(&rest, ".part-") || tr_str_consume(&rest, ".index" TR_TEMP_FILE_MARK)) return true;
  if (!tr_str_is(rest, ".index") && !tr_str_consume(&rest, ".data-")) return false;
  return strstr(rest.data, TR_TEMP_FILE_MARK) || !kept->count ||
         !bsearch(&step, kept->steps.data, kept->count, sizeof step, compare_descending);
}

tr_status_t tr_checkpoint_folder_prune(tr_checkpoint_folder_t *folder, int32_t keep) {
  TR_CLEANUP(deinit_listing) listing_t listing = {0};
  TR_TRY(list(folder, &listing));
  TR_TRY(tr_claim_check(&folder->files, &folder->claim));
  listing.count = TR_MIN(listing.count, (size_t)keep);
  if (listing.count) TR_TRY(write_state(folder, &listing));
  for (int pass = 0; pass < 2; pass++) {  // The indexes go first, so that none is left without its data.
    FOR_EACH_NAME(name, listing.names) {
      tr_path_t path;
      TR_TRY(make_path(folder, name, &path));
      if ((strstr(name, ".index") == NULL) == pass && is_obsolete(name, &listing))
        tr_files_remove(&folder->files, &path);
    }
  }
  tr_status_free(tr_files_abort_uploads(&folder->files, &listing.folder, STEM));  // That needs a permission of its own.
  return TR_OK;
}
