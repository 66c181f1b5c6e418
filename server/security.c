#include "server/security.h"

#include <stdlib.h>

#include "io/files/files.h"

const tr_flag_t tr_tls_flags[] = {
    {"tls-cert", "FILE", "this process's certificate; turns on mutual TLS", 0},
    {"tls-key", "FILE", "the certificate's private key", 0},
    {"tls-ca", "FILE", "the CA that must have signed every peer's certificate", 0},
    {0},
};

const tr_flag_t tr_access_flags[] = {
    {"allow-user", "NAME", "without TLS, also serve this user of the machine", TR_FLAG_REPEATS},
    {"insecure", NULL, "serve everybody without TLS, also beyond loopback", 0},
    {0},
};

void tr_security_deinit(tr_security_t *security) {
  tr_tls_destroy(security->tls);
  tr_arena_deinit(&security->arena);
}

#define HOW_TO_PROCEED \
  "give --tls-cert, --tls-key and --tls-ca (see `tryst certs --help`), or --insecure on a network that you trust"

static tr_status_t check_exposure(const tr_server_options_t *options) {
  bool is_guarded = options->tls || options->is_insecure;
  TR_REQUIRE(
      !options->http || tr_address_is_loopback(options->http) || is_guarded,
      "refusing to serve --http %s without TLS, since anyone who reaches it could see what runs here; " HOW_TO_PROCEED,
      options->http);
  if (!options->listen || tr_address_is_loopback(options->listen)) return TR_OK;
  TR_REQUIRE(!options->has_plaintext_clients, "--plaintext-clients needs a loopback address in --listen, not %s",
             options->listen);
  TR_REQUIRE(is_guarded,
             "refusing to listen on %s without TLS, since anyone who reaches it could run graphs and use "
             "files; " HOW_TO_PROCEED,
             options->listen);
  return TR_OK;
}

// Replaces "{task}" in a path. Schedulers give all tasks the same command line, and each needs its own certificate.
static tr_status_t fill_in_task(tr_security_t *security, const char **path) {
  static const char placeholder[] = "{task}";
  for (const char *found; security->task && (found = strstr(*path, placeholder));) {
    *path = tr_arena_printf(&security->arena, "%.*s%s-%d%s", (int)(found - *path), *path, security->task->job,
                            security->task->index, found + strlen(placeholder));
    if (!*path) return tr_out_of_memory();
  }
  return TR_OK;
}

static tr_status_t load_tls(const tr_arguments_t *arguments, bool will_serve, tr_security_t *security) {
  tr_tls_files_t files = {tr_flag(arguments, "tls-cert"), tr_flag(arguments, "tls-key"), tr_flag(arguments, "tls-ca")};
  if (!files.certificate && !files.key && !files.authority && !tr_flag(arguments, "plaintext-clients")) return TR_OK;
  for (const tr_flag_t *flag = tr_tls_flags; flag->name; flag++) {
    TR_REQUIRE(tr_flag(arguments, flag->name), "--%s is missing; TLS needs --tls-cert, --tls-key and --tls-ca",
               flag->name);
  }
  TR_REQUIRE(!tr_flag(arguments, "insecure"), "--insecure contradicts --tls-cert");
  TR_TRY(fill_in_task(security, &files.certificate));
  TR_TRY(fill_in_task(security, &files.key));
  return tr_tls_load(files, will_serve, &security->tls);
}

static tr_status_t resolve_folder(const char *path, tr_arena_t *arena, const char **out_folder) {
  tr_path_t folder;
  tr_status_t status = tr_path_make(tr_str(path), "", &folder);
  if (!status) status = tr_files_real_folder(&(tr_files_t){0}, &folder, &folder);
  TR_TRY(tr_status_annotate(status, "--allow-path"));
  *out_folder = tr_arena_strdup(arena, tr_str(folder.text));
  return *out_folder ? TR_OK : tr_out_of_memory();
}

static tr_status_t read_allowed_folders(const tr_arguments_t *arguments, tr_arena_t *arena,
                                        tr_device_options_t *options) {
  int count = 0;
  while (tr_flag_at(arguments, "allow-path", count)) count++;
  if (!count) return TR_OK;
  const char **folders = TR_ARENA_NEW(arena, const char *, count + 1);
  if (!folders) return tr_out_of_memory();
  for (int i = 0; i < count; i++) TR_TRY(resolve_folder(tr_flag_at(arguments, "allow-path", i), arena, &folders[i]));
  options->allowed_folders = folders;
  return TR_OK;
}

tr_status_t tr_security_from_flags(const tr_arguments_t *arguments, tr_security_t *security,
                                   tr_server_options_t *options) {
  options->has_plaintext_clients = tr_flag(arguments, "plaintext-clients") != NULL;
  TR_TRY(load_tls(arguments, options->listen && !options->has_plaintext_clients, security));
  options->tls = security->tls;
  TR_TRY(read_allowed_folders(arguments, &security->arena, &options->device));
  options->is_insecure = tr_flag(arguments, "insecure") != NULL;
  TR_REQUIRE(!options->is_insecure || !tr_flag(arguments, "allow-user"), "--insecure contradicts --allow-user");
  TR_TRY(tr_flag_list(arguments, "allow-user", &security->arena, &options->allowed_users));
  return check_exposure(options);
}

tr_status_t tr_security_check_address(tr_security_t *security, const char *address) {
  if (!security->tls) return TR_OK;
  const char *host;
  TR_TRY(tr_address_host(address, &security->arena, &host));
  return tr_status_annotate(tr_tls_check_host(security->tls, host), "--tls-cert does not suit the task's address");
}
