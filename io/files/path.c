#include "io/files/path.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { SCHEME_SIZE = sizeof "s3://" - 1 };

// Stores and proxies disagree on what ".." means in a key, so it could lead out of an allowed folder.
static tr_status_t normalize_url(tr_path_t *url) {
  const tr_path_t original = *url;
  tr_str_t rest = tr_str(original.text + SCHEME_SIZE);
  TR_REQUIRE(rest.size && *rest.data != '/', "'%s' names no bucket", original.text);
  bool ends_in_slash = rest.data[rest.size - 1] == '/';
  char *end = mempcpy(url->text + SCHEME_SIZE, rest.data, strcspn(rest.data, "/"));
  for (tr_str_split(&rest, '/'); rest.size;) {
    tr_str_t name = tr_str_split(&rest, '/');
    TR_REQUIRE(!tr_str_is(name, ".."), "'%s' must not contain '..'", original.text);
    if (name.size && !tr_str_is(name, ".")) end = mempcpy(stpcpy(end, "/"), name.data, name.size);
  }
  stpcpy(end, ends_in_slash ? "/" : "");
  return TR_OK;
}

tr_status_t tr_path_make(tr_str_t start, const char *suffix, tr_path_t *out_path) {
  bool is_local = tr_str_consume(&start, "file://");
  tr_str_t rest = start;
  tr_str_t scheme = tr_str_split(&rest, ':');
  if (tr_str_consume(&rest, "//") && !memchr(scheme.data, '/', scheme.size) && (is_local || !tr_str_is(scheme, "s3"))) {
    return tr_error(TR_UNIMPLEMENTED, "only local files and s3:// are supported, not '%.*s'", TR_STR_ARGS(start));
  }
  TR_REQUIRE(start.size + strlen(suffix) < PATH_MAX, "the path '%.100s...' is too long", start.data);
  TR_REQUIRE(!memchr(start.data, 0, start.size), "the path '%s' goes on after a zero byte", start.data);
  stpcpy(mempcpy(out_path->text, start.data, start.size), suffix);
  return tr_path_is_in_store(out_path->text) ? normalize_url(out_path) : TR_OK;
}

void tr_path_folder(const tr_path_t *path, tr_path_t *out_folder) {
  const char *slash = strrchr(path->text, '/');
  tr_str_t folder = slash ? (tr_str_t){path->text, (size_t)TR_MAX(slash - path->text, 1)} : tr_str(".");
  if (tr_path_is_in_store(path->text) && folder.size < SCHEME_SIZE) folder = tr_str(path->text);  // It is a bucket.
  memmove(out_folder->text, folder.data, folder.size);
  out_folder->text[folder.size] = '\0';
}

static bool is_within(const char *path, const char *folder) {
  size_t size = strlen(folder);
  return strncmp(path, folder, size) == 0 && (size == 1 || path[size] == '/' || path[size] == '\0');
}

static bool is_allowed(const tr_files_t *files, const char *real_path) {
  for (const char *const *folder = files->allowed_folders; *folder; folder++) {
    if (is_within(real_path, *folder)) return true;
  }
  return false;
}

bool tr_files_allow(const tr_files_t *files, const tr_path_t *path) {
  if (!files->allowed_folders) return true;
  if (tr_path_is_in_store(path->text)) return is_allowed(files, path->text);
  tr_path_t existing = *path;
  tr_path_t real;
  while (!realpath(existing.text, real.text)) {
    const char *slash = strrchr(existing.text, '/');
    bool may_climb = strcmp(slash ? slash + 1 : existing.text, "..") == 0 || strcmp(existing.text, ".") == 0;
    if (may_climb || (errno != ENOENT && errno != ENOTDIR)) return false;
    if (lstat(existing.text, &(struct stat){0}) == 0) return false;  // A link to a file that is yet to be made.
    tr_path_folder(&existing, &existing);
  }
  return is_allowed(files, real.text);
}

tr_status_t tr_files_admit(const tr_files_t *files, const tr_path_t *path) {
  if (tr_files_allow(files, path)) return TR_OK;
  return tr_error(TR_PERMISSION_DENIED, "'%s' is outside the folders that this task may use", path->text);
}

tr_status_t tr_files_admit_entry(const tr_files_t *files, const tr_path_t *path) {
  tr_path_t folder;
  tr_path_folder(path, &folder);
  TR_TRY(tr_files_admit(files, path));
  return tr_files_admit(files, &folder);
}

tr_status_t tr_files_check_cancel(const tr_files_t *files) {
  return files->cancel && tr_cancel_has_fired(files->cancel) ? tr_cancel_reason(files->cancel) : TR_OK;
}
