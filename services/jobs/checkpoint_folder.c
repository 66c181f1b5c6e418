#include "services/jobs/checkpoint_folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tensor/elements.h"

#define STEM "job.ckpt-"
#define STATE_FILE "checkpoint"
#define STATE_START "model_checkpoint_path: \"" STEM
#define VARIABLES_KEY "_tryst_variables"  // No node's name starts with an underscore.
#define PROVENANCE_KEY "_tryst_job"

static tr_status_t make_path(const tr_checkpoint_folder_t *folder, const char *name, tr_path_t *out_path) {
  char suffix[NAME_MAX + 2];
  snprintf(suffix, sizeof suffix, "/%s", name);
  return tr_path_make(tr_str(folder->path), suffix, out_path);
}

// Gives the prefix of one part, or of the whole checkpoint if `part` is negative.
static tr_status_t make_prefix(const tr_checkpoint_folder_t *folder, int64_t step, int32_t part,
                               tr_path_t *out_prefix) {
  char name[64];
  int size = snprintf(name, sizeof name, STEM "%" PRId64, step);
  if (part >= 0) snprintf(name + size, sizeof name - (size_t)size, ".part-%d", part);
  return make_path(folder, name, out_prefix);
}

tr_status_t tr_checkpoint_folder_prefix(const tr_checkpoint_folder_t *folder, int64_t step, tr_path_t *out_prefix) {
  return make_prefix(folder, step, -1, out_prefix);
}

static tr_status_t refuse_foreign_state(const tr_checkpoint_folder_t *folder, const tr_path_t *path) {
  if (access(path->text, F_OK) != 0) return TR_OK;
  TR_AUTO_FILE file = {0};
  TR_TRY(tr_file_open(&folder->files, path, &file));
  char start[sizeof STATE_START - 1];
  size_t size;
  TR_TRY(tr_file_read_some(&folder->files, &file, 0, start, sizeof start, &size));
  if (tr_str_is((tr_str_t){start, size}, STATE_START)) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "'%s' was not written by a job, and would be replaced: choose another folder",
                  path->text);
}

tr_status_t tr_checkpoint_folder_prepare(const tr_checkpoint_folder_t *folder, tr_path_t *out_real_path) {
  tr_path_t state;
  TR_TRY(make_path(folder, STATE_FILE, &state));
  TR_REQUIRE(folder->path[0] == '/', "'%s' is not an absolute path", folder->path);
  TR_AUTO_TEMP_FILE probe = {0};
  TR_TRY(tr_temp_file_create(&folder->files, &state, &probe));
  TR_TRY(refuse_foreign_state(folder, &state));
  return realpath(folder->path, out_real_path->text) ? TR_OK : tr_system_error(errno, "'%s'", folder->path);
}

// The files that saves have made, sorted by name.
typedef struct {
  struct dirent **entries;
  int count;
} listing_t;

static void deinit_listing(listing_t *listing) {
  for (int i = 0; i < listing->count; i++) free(listing->entries[i]);
  free(listing->entries);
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

static int is_from_save(const struct dirent *entry) {
  tr_str_t rest;
  if (parse_name(entry->d_name, &rest) == TR_NO_CHECKPOINT) return tr_str_consume(&rest, STATE_FILE TR_TEMP_FILE_MARK);
  return tr_str_is(rest, ".index") || tr_str_consume(&rest, ".index" TR_TEMP_FILE_MARK) ||
         tr_str_consume(&rest, ".data-") || tr_str_consume(&rest, ".part-");
}

static tr_status_t list_files(const tr_checkpoint_folder_t *folder, listing_t *out_listing) {
  int count = scandir(folder->path, &out_listing->entries, is_from_save, alphasort);
  out_listing->count = TR_MAX(count, 0);
  return count < 0 ? tr_system_error(errno, "cannot list '%s'", folder->path) : TR_OK;
}

static int64_t step_of_index(const struct dirent *entry) {
  tr_str_t rest;
  int64_t step = parse_name(entry->d_name, &rest);
  return tr_str_is(rest, ".index") ? step : TR_NO_CHECKPOINT;
}

tr_status_t tr_checkpoint_folder_find_latest(const tr_checkpoint_folder_t *folder, int64_t *out_step) {
  TR_CLEANUP(deinit_listing) listing_t listing = {0};
  TR_TRY(list_files(folder, &listing));
  *out_step = TR_NO_CHECKPOINT;
  for (int i = 0; i < listing.count; i++) *out_step = TR_MAX(*out_step, step_of_index(listing.entries[i]));
  return TR_OK;
}

static tr_status_t compare_variables(const tr_checkpoint_folder_t *folder, tr_bundle_reader_t *reader,
                                     const tr_path_t *prefix) {
  TR_AUTO_TENSOR saved = {0};
  TR_TRY(tr_bundle_read(reader, tr_str(VARIABLES_KEY), tr_str(""), TR_STRING, &saved));
  const tr_saved_variables_t *variables = folder->variables;
  for (int64_t i = 0; i < TR_MAX(saved.count, variables->count); i++) {
    tr_str_t there = i < saved.count ? tr_tensor_string(&saved, i) : tr_str("no more");
    const char *here = i < variables->count ? variables->items[i].description : "no more";
    if (tr_str_is(there, here)) continue;
    return tr_error(TR_FAILED_PRECONDITION, "'%s' is of other variables: it has %.*s where the graph has %s",
                    prefix->text, TR_STR_ARGS(there), here);
  }
  return TR_OK;
}

bool tr_checkpoint_has_provenance(tr_bundle_reader_t *reader) { return tr_bundle_has(reader, tr_str(PROVENANCE_KEY)); }

// A checkpoint without provenance needs only matching variables.
static tr_status_t compare_provenance(const tr_checkpoint_folder_t *folder, tr_bundle_reader_t *reader,
                                      const tr_path_t *prefix) {
  if (folder->accepts_other_jobs || !tr_checkpoint_has_provenance(reader)) return TR_OK;
  TR_AUTO_TENSOR record = {0};
  TR_TRY(tr_bundle_read(reader, tr_str(PROVENANCE_KEY), tr_str(""), TR_STRING, &record));
  return tr_status_annotate(tr_provenance_compare(folder->provenance, &record),
                            "'%s' is of another job, so choose another folder or go on from it with --resume",
                            prefix->text);
}

tr_status_t tr_checkpoint_folder_open(const tr_checkpoint_folder_t *folder, int64_t step,
                                      tr_bundle_reader_t **out_reader) {
  tr_path_t prefix;
  TR_TRY(tr_checkpoint_folder_prefix(folder, step, &prefix));
  tr_bundle_reader_t *reader = NULL;
  tr_status_t status = tr_bundle_open(&folder->files, tr_str(prefix.text), &reader);
  if (!status) status = compare_variables(folder, reader, &prefix);
  if (!status) status = compare_provenance(folder, reader, &prefix);
  if (status) tr_bundle_close(reader);
  *out_reader = status ? NULL : reader;
  return status;
}

static tr_status_t merge_parts(const tr_checkpoint_folder_t *folder, int64_t step, int32_t part_count) {
  TR_AUTO_TENSOR parts = {0};
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(part_count), &parts));
  tr_path_t prefix;
  for (int32_t part = 0; part < part_count; part++) {
    TR_TRY(make_prefix(folder, step, part, &prefix));
    TR_TRY(tr_tensor_set_string(&parts, part, tr_str(prefix.text)));
  }
  TR_TRY(tr_checkpoint_folder_prefix(folder, step, &prefix));
  return tr_bundle_merge(&folder->files, &parts, tr_str(prefix.text), false);
}

tr_status_t tr_checkpoint_folder_write(const tr_checkpoint_folder_t *folder, int64_t step, int32_t part, bool is_last,
                                       tr_bundle_item_t *items, int count) {
  TR_AUTO_TENSOR descriptions = {0};
  TR_AUTO_TENSOR provenance = {0};
  if (is_last) {
    TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(folder->variables->count), &descriptions));
    for (int32_t i = 0; i < folder->variables->count; i++)
      TR_TRY(tr_tensor_set_string(&descriptions, i, tr_str(folder->variables->items[i].description)));
    items[count++] = (tr_bundle_item_t){.name = tr_str(VARIABLES_KEY), .tensor = &descriptions};
    TR_TRY(tr_provenance_to_tensor(folder->provenance, &provenance));
    items[count++] = (tr_bundle_item_t){.name = tr_str(PROVENANCE_KEY), .tensor = &provenance};
  }
  bool is_whole = is_last && part == 0;
  tr_path_t prefix;
  TR_TRY(make_prefix(folder, step, is_whole ? -1 : part, &prefix));
  TR_TRY(tr_bundle_write(&folder->files, tr_str(prefix.text), items, count));
  return is_last && !is_whole ? merge_parts(folder, step, part + 1) : TR_OK;
}

// Writes the file `checkpoint`. `steps` is in descending order. The paths are relative, so that the folder can be
// moved.
static tr_status_t write_state(const tr_checkpoint_folder_t *folder, const int64_t *steps, size_t count) {
  TR_AUTO_BUF text = {0};
  tr_buf_printf(&text, STATE_START "%" PRId64 "\"\n", steps[0]);
  while (count) tr_buf_printf(&text, "all_model_checkpoint_paths: \"" STEM "%" PRId64 "\"\n", steps[--count]);
  TR_TRY(tr_buf_status(&text));
  tr_path_t path;
  TR_TRY(make_path(folder, STATE_FILE, &path));
  TR_AUTO_TEMP_FILE temp_file = {0};
  TR_TRY(tr_temp_file_create(&folder->files, &path, &temp_file));
  TR_TRY(tr_temp_file_append(&folder->files, &temp_file, tr_buf_str(&text)));
  TR_TRY(tr_temp_file_finish(&folder->files, &temp_file));
  return tr_temp_file_publish(&folder->files, &temp_file);
}

static int compare_descending(const void *a, const void *b) {
  return (*(const int64_t *)a < *(const int64_t *)b) - (*(const int64_t *)a > *(const int64_t *)b);
}

static bool is_needed(const struct dirent *entry, const int64_t *steps, size_t count) {
  tr_str_t rest;
  int64_t step = parse_name(entry->d_name, &rest);
  bool is_leftover = strstr(rest.data, TR_TEMP_FILE_MARK) || tr_str_consume(&rest, ".part-");
  return !is_leftover && steps && bsearch(&step, steps, count, sizeof step, compare_descending);
}

tr_status_t tr_checkpoint_folder_prune(const tr_checkpoint_folder_t *folder, int32_t keep) {
  TR_CLEANUP(deinit_listing) listing_t listing = {0};
  TR_TRY(list_files(folder, &listing));
  TR_AUTO_BUF kept = {0};
  for (int i = 0; i < listing.count; i++) {
    int64_t step = step_of_index(listing.entries[i]);
    if (step != TR_NO_CHECKPOINT) tr_buf_append(&kept, &step, sizeof step);
  }
  TR_TRY(tr_buf_status(&kept));
  int64_t *steps = (int64_t *)kept.data;
  size_t count = kept.size / sizeof *steps;
  if (steps) qsort(steps, count, sizeof *steps, compare_descending);
  count = TR_MIN(count, (size_t)keep);
  if (steps) TR_TRY(write_state(folder, steps, count));
  for (int i = listing.count - 1; i >= 0; i--) {  // In reverse, so that an index is removed before its data.
    tr_path_t path;
    TR_TRY(make_path(folder, listing.entries[i]->d_name, &path));
    if (!is_needed(listing.entries[i], steps, count)) tr_files_remove(&folder->files, &path);
  }
  return TR_OK;
}
