// Matches shell patterns against local files.
#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "io/files/local.h"
#include "tensor/strings.h"

typedef struct {
  const tr_files_t *files;
  size_t listed_size;  // Bounds what glob holds, which each "*/.." of a pattern multiplies.
  tr_status_t status;
} search_t;

static _Thread_local search_t *search;  // glob passes no context to its callbacks.

typedef struct {
  DIR *stream;
  size_t path_size;  // As the pattern spells it.
  bool is_allowed;
  tr_path_t real;
} listing_t;

static void *open_listing(const char *path) {
  if (search->status) return NULL;
  listing_t *listing = tr_alloc(sizeof *listing);
  if (!listing) {
    search->status = tr_out_of_memory();
    return NULL;
  }
  if (!realpath(path, listing->real.text) || !(listing->stream = opendir(path))) {
    tr_free(listing);
    return NULL;
  }
  listing->path_size = strlen(path);
  listing->is_allowed = tr_files_allow(search->files, &listing->real);
  return listing;
}

static void close_listing(void *context) {
  listing_t *listing = context;
  closedir(listing->stream);
  tr_free(listing);
}

static bool is_visible(const listing_t *listing, const char *name) {
  if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return false;
  if (listing->is_allowed) return true;
  tr_str_t above = tr_str(strcmp(listing->real.text, "/") == 0 ? "" : listing->real.text);
  for (const char *const *folder = search->files->allowed_folders; *folder; folder++) {
    tr_str_t rest = tr_str(*folder);
    if (tr_str_consume(&rest, above.data) && tr_str_consume(&rest, "/") && tr_str_is(tr_str_split(&rest, '/'), name)) {
      return true;
    }
  }
  return false;
}

static struct dirent *read_listing(void *context) {
  const listing_t *listing = context;
  for (struct dirent *entry; !search->status && (entry = readdir(listing->stream));) {
    if (!is_visible(listing, entry->d_name)) continue;
    search->listed_size += listing->path_size + entry->d_reclen;
    search->status = tr_files_check_cancel(search->files);
    if (!search->status) search->status = tr_memory_check_room(search->files->memory, search->listed_size);
    return entry;
  }
  return NULL;
}

tr_status_t tr_local_match(const tr_files_t *files, const tr_path_t *pattern, bool wants_regular, tr_buf_t *out_paths) {
  search_t own = {.files = files};
  glob_t found = {.gl_opendir = open_listing,
                  .gl_readdir = read_listing,
                  .gl_closedir = close_listing,
                  .gl_stat = stat,
                  .gl_lstat = lstat};
  search = &own;
  int outcome = glob(pattern->text, GLOB_NOSORT | GLOB_PERIOD | GLOB_ALTDIRFUNC, NULL, &found);
  search = NULL;
  tr_status_t status = own.status;
  if (!status && outcome == GLOB_NOSPACE) status = tr_out_of_memory();
  for (size_t i = 0; !status && i < found.gl_pathc; i++) {
    tr_path_t path;
    status = tr_path_make(tr_str(found.gl_pathv[i]), "", &path);
    struct stat info;
    if (status || (wants_regular && stat(path.text, &info) == 0 && !S_ISREG(info.st_mode))) continue;
    if (tr_files_allow(files, &path)) tr_buf_append(out_paths, path.text, strlen(path.text) + 1);
  }
  globfree(&found);
  return status ? status : tr_buf_status(out_paths);
}
