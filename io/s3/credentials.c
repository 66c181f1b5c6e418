#include "io/s3/credentials.h"

#include <errno.h>
#include <stdio.h>

#include "io/s3/answer.h"

enum { MAX_TOKEN_SIZE = 32 << 10, RENEWAL_MARGIN_SECONDS = 600, MAX_LIFE_SECONDS = 24 * 3600 };

#define REREAD_TIME (60 * TR_SECOND)  // Other programs rotate the keys in the shared files.
#define RETRY_TIME (5 * TR_SECOND)

// Credentials, and the monotonic times at which they should be renewed and become useless.
typedef struct {
  tr_arena_t arena;
  tr_s3_credentials_t credentials;
  int64_t renewal;
  int64_t expiry;
} grant_t;

typedef struct {
  const tr_s3_config_t *config;
  tr_wait_limit_t limit;
  grant_t grant;
  tr_buf_t form;
  tr_http_response_t response;
} search_t;

// The kubelet replaces the file before its token expires, so it is read each time.
static tr_status_t read_token(tr_arena_t *arena, const char *path, const char **out_token) {
  char *bytes = tr_arena_alloc(arena, MAX_TOKEN_SIZE);
  FILE *file = fopen(path, "re");
  if (!file) return tr_error(TR_UNAUTHENTICATED, "cannot read the token '%s': %s", path, strerror(errno));
  size_t size = fread(bytes, 1, MAX_TOKEN_SIZE, file);
  fclose(file);
  *out_token = tr_s3_trim(arena, (tr_str_t){bytes, size});
  return **out_token && size < MAX_TOKEN_SIZE ? TR_OK : tr_error(TR_UNAUTHENTICATED, "'%s' holds no token", path);
}

static void add_field(tr_buf_t *form, const char *name, const char *value) {
  tr_buf_printf(form, "&%s=", name);
  tr_url_append_encoded(form, tr_str(value), "");
}

static tr_status_t accept_answer(search_t *search, const tr_xml_t *root) {
  const tr_xml_t *given = tr_xml_child(tr_xml_child(root, "AssumeRoleWithWebIdentityResult"), "Credentials");
  grant_t *grant = &search->grant;
  grant->credentials = (tr_s3_credentials_t){tr_xml_text(given, "AccessKeyId"), tr_xml_text(given, "SecretAccessKey"),
                                             tr_xml_text(given, "SessionToken")};
  int64_t expiry = tr_s3_parse_time(tr_xml_text(given, "Expiration"));
  if (!*grant->credentials.key_id || !expiry) return tr_error(TR_UNAUTHENTICATED, "the answer has no credentials");
  int64_t life = TR_MAX(0, TR_MIN(expiry - tr_wall_time() / TR_SECOND, MAX_LIFE_SECONDS)) * TR_SECOND;
  grant->expiry = tr_now() + life;
  grant->renewal = grant->expiry - TR_MIN(life / 2, RENEWAL_MARGIN_SECONDS * TR_SECOND);
  return TR_OK;
}

static tr_status_t ask_sts(search_t *search, const char *role, const char *token_file) {
  tr_arena_t *arena = &search->grant.arena;
  const char *token = "";
  TR_TRY(read_token(arena, token_file, &token));
  const char *session = tr_s3_variable(arena, "AWS_ROLE_SESSION_NAME");
  tr_buf_printf(&search->form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
  add_field(&search->form, "RoleArn", role);
  add_field(&search->form, "RoleSessionName", *session ? session : "tryst");
  add_field(&search->form, "WebIdentityToken", token);
  TR_TRY(tr_buf_status(&search->form));
  tr_http_request_t request = {"POST", search->config->sts_url, (const char *[]){NULL},
                               .body = tr_buf_str(&search->form)};
  TR_TRY(tr_http_send(&search->config->http, search->limit, &request, &search->response));
  // The XML parser must not be jumped out of, so it gets an arena that is not guarded.
  tr_arena_t document = {0};
  const tr_xml_t *root;
  tr_status_t status = tr_s3_check_answer(&search->response, "AssumeRoleWithWebIdentityResponse",
                                          (const char *[]){token, NULL}, &document, &root);
  tr_arena_adopt(arena, &document);
  if (!status) return accept_answer(search, root);
  if (tr_status_code(status) == TR_UNAVAILABLE) return status;
  tr_status_t refusal = tr_error(TR_UNAUTHENTICATED, "%s", tr_status_message(status));
  tr_status_free(status);
  return refusal;
}

static tr_status_t assume_role(search_t *search, const char *role, const char *token_file) {
  if (!*role) return tr_error(TR_UNAUTHENTICATED, "the web identity token '%s' needs AWS_ROLE_ARN", token_file);
  return tr_status_annotate(ask_sts(search, role, token_file), "assuming the role '%s' at %s", role,
                            search->config->sts_url);
}

static tr_status_t ask_sources(void *context) {
  search_t *search = context;
  tr_arena_t *arena = &search->grant.arena;
  tr_s3_credentials_t *credentials = &search->grant.credentials;
  *credentials =
      (tr_s3_credentials_t){tr_s3_variable(arena, "AWS_ACCESS_KEY_ID"), tr_s3_variable(arena, "AWS_SECRET_ACCESS_KEY"),
                            tr_s3_variable(arena, "AWS_SESSION_TOKEN")};
  if (*credentials->key_id || *credentials->secret) return TR_OK;
  const char *token_file = tr_s3_variable(arena, "AWS_WEB_IDENTITY_TOKEN_FILE");
  if (*token_file) return assume_role(search, tr_s3_variable(arena, "AWS_ROLE_ARN"), token_file);
  tr_s3_profile_t profile;
  TR_TRY(tr_s3_profile_read(arena, &profile));
  if (*profile.token_file) return assume_role(search, profile.role, profile.token_file);
  if (*profile.unsupported && (*profile.role || !*profile.key_id)) {
    return tr_error(TR_UNAUTHENTICATED, "the profile uses %s, which is not supported; set AWS_ACCESS_KEY_ID instead",
                    profile.unsupported);
  }
  *credentials = (tr_s3_credentials_t){profile.key_id, profile.secret, profile.token};
  return TR_OK;
}

static bool fits_in_header(const char *text) {
  while (*text > ' ' && *text < 0x7f) text++;
  return !*text;
}

// Deinitialize the grant's arena whatever the result.
static tr_status_t find_grant(const tr_s3_config_t *config, tr_wait_limit_t limit, grant_t *out_grant) {
  search_t search = {config, limit, .grant = {.renewal = tr_now() + REREAD_TIME, .expiry = TR_NEVER}};
  tr_status_t status = tr_arena_guard(&search.grant.arena, ask_sources, &search);
  tr_buf_deinit(&search.form);
  tr_http_response_deinit(&search.response);
  *out_grant = search.grant;
  TR_TRY(status);
  const tr_s3_credentials_t *found = &out_grant->credentials;
  if (!*found->key_id != !*found->secret)
    return tr_error(TR_UNAUTHENTICATED, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be given together");
  if (fits_in_header(found->key_id) && fits_in_header(found->token)) return TR_OK;
  return tr_error(TR_UNAUTHENTICATED, "the access key's id or the session token has a space or an unusual character");
}

static struct {
  tr_mutex_t mutex;
  tr_condition_t renewed;
  grant_t grant;
  bool is_renewing;
} cache;

// The mutex is released meanwhile, so that other threads can go on with the old credentials.
static tr_status_t renew_locked(const tr_s3_config_t *config, tr_wait_limit_t limit) {
  cache.is_renewing = true;
  tr_unlock(&cache.mutex);
  grant_t grant;
  tr_status_t status = find_grant(config, limit, &grant);
  tr_lock(&cache.mutex);
  tr_arena_deinit(status ? &grant.arena : &cache.grant.arena);
  if (!status) cache.grant = grant;
  if (status) cache.grant.renewal = TR_MIN(tr_now() + RETRY_TIME, cache.grant.expiry);
  cache.is_renewing = false;
  tr_broadcast(&cache.renewed);
  return status;
}

static tr_status_t await_renewal_locked(tr_wait_limit_t limit) {
  while (cache.is_renewing) {
    TR_TRY(tr_wait_limit_check(limit));
    tr_wait_until(&cache.renewed, &cache.mutex, tr_now() + TR_CANCEL_POLL_TIME);
  }
  return TR_OK;
}

static tr_status_t get_locked(const tr_s3_config_t *config, tr_wait_limit_t limit, tr_arena_t *arena,
                              tr_s3_credentials_t *out_credentials) {
  if (tr_now() >= cache.grant.expiry) TR_TRY(await_renewal_locked(limit));
  if (tr_now() >= cache.grant.renewal && !cache.is_renewing) {
    tr_status_t status = renew_locked(config, limit);
    if (status && tr_now() >= cache.grant.expiry) return status;
    tr_status_free(status);
  }
  const tr_s3_credentials_t *held = &cache.grant.credentials;
  *out_credentials =
      (tr_s3_credentials_t){tr_arena_strdup(arena, tr_str(held->key_id)), tr_arena_strdup(arena, tr_str(held->secret)),
                            tr_arena_strdup(arena, tr_str(held->token))};
  return out_credentials->key_id && out_credentials->secret && out_credentials->token ? TR_OK : tr_out_of_memory();
}

tr_status_t tr_s3_credentials_get(const tr_s3_config_t *config, tr_wait_limit_t limit, tr_arena_t *arena,
                                  tr_s3_credentials_t *out_credentials) {
  tr_lock(&cache.mutex);
  tr_status_t status = get_locked(config, limit, arena, out_credentials);
  tr_unlock(&cache.mutex);
  return status;
}

static bool are_held_locked(const tr_s3_credentials_t *credentials) {
  const tr_s3_credentials_t *held = &cache.grant.credentials;
  return strcmp(held->key_id, credentials->key_id) == 0 && strcmp(held->secret, credentials->secret) == 0 &&
         strcmp(held->token, credentials->token) == 0;
}

bool tr_s3_credentials_replace(const tr_s3_config_t *config, tr_wait_limit_t limit,
                               const tr_s3_credentials_t *refused) {
  tr_lock(&cache.mutex);
  tr_status_t status = await_renewal_locked(limit);
  if (!status && are_held_locked(refused)) status = renew_locked(config, limit);
  bool are_replaced = !are_held_locked(refused);
  tr_unlock(&cache.mutex);
  tr_status_free(status);
  return are_replaced;
}
