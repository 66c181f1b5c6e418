#include "io/s3/config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_CASE_AND_DIGITS

enum { MAX_KEY_SIZE = 1024, MAX_BUCKET_SIZE = 255, MAX_LABEL_SIZE = 63, MAX_LINE_SIZE = 32 << 10 };

const char *tr_s3_trim(tr_arena_t *arena, tr_str_t text) {
  while (text.size && isspace((unsigned char)*text.data)) text = (tr_str_t){text.data + 1, text.size - 1};
  while (text.size && isspace((unsigned char)text.data[text.size - 1])) text.size--;
  return tr_arena_strdup(arena, text);
}

const char *tr_s3_variable(tr_arena_t *arena, const char *name) {
  const char *value = getenv(name);
  return value ? tr_s3_trim(arena, tr_str(value)) : "";
}

static const char *or_else(const char *text, const char *fallback) { return *text ? text : fallback; }

typedef struct {
  tr_arena_t *arena;
  const char *name;
  tr_s3_profile_t *profile;
  bool is_found;
  const char *key;  // `key` and `value` are the setting at hand.
  const char *value;
  tr_status_t failure;
} profile_reader_t;

static tr_status_t keep_setting(void *context) {
  profile_reader_t *reader = context;
  tr_s3_profile_t *profile = reader->profile;
  const struct {
    const char *key;
    const char **field;
  } settings[] = {
      {"aws_access_key_id", &profile->key_id},
      {"aws_secret_access_key", &profile->secret},
      {"aws_session_token", &profile->token},
      {"region", &profile->region},
      {"endpoint_url", &profile->endpoint},
      {"role_arn", &profile->role},
      {"web_identity_token_file", &profile->token_file},
  };
  for (size_t i = 0; i < TR_COUNT_OF(settings); i++) {
    if (strcasecmp(reader->key, settings[i].key) == 0)
      *settings[i].field = tr_arena_strdup(reader->arena, tr_str(reader->value));
  }
  static const char *const sources[] = {"source_profile", "credential_source", "credential_process", "sso_role_name"};
  for (size_t i = 0; i < TR_COUNT_OF(sources); i++) {
    if (strcasecmp(reader->key, sources[i]) == 0) profile->unsupported = sources[i];
  }
  return TR_OK;
}

// A jump out of the arena's guard must not cross the parser, which holds an open file.
static int on_setting(void *context, const char *section, const char *key, const char *value) {
  profile_reader_t *reader = context;
  tr_str_t name = tr_str(section);
  tr_str_consume(&name, "profile ");
  if (!tr_str_is(name, reader->name)) return true;
  reader->is_found = true;
  reader->key = key;
  reader->value = value;
  tr_status_keep_first(&reader->failure, tr_arena_guard(reader->arena, keep_setting, reader));
  return true;
}

static void configure_parser(void) {
  ini_max_line = MAX_LINE_SIZE;  // Session tokens are long.
  ini_allow_multiline = false;   // An indented setting is a setting.
  ini_inline_comment_prefixes = ";#";
}

// A file in the home folder may be missing, or hidden from a service. One that a variable names must be readable.
static tr_status_t read_file(profile_reader_t *reader, const char *variable, const char *usual_name) {
  const char *named = tr_s3_variable(reader->arena, variable);
  const char *home = tr_s3_variable(reader->arena, "HOME");
  if (!*named && !*home) return TR_OK;
  const char *path = or_else(named, tr_arena_printf(reader->arena, "%s/.aws/%s", home, usual_name));
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, configure_parser);
  int bad_line = ini_parse(path, on_setting, reader);
  TR_TRY(reader->failure);
  if (bad_line < 0 && *named) return tr_error(TR_FAILED_PRECONDITION, "%s: '%s': %s", variable, path, strerror(errno));
  if (bad_line <= 0) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "line %d of '%s' is neither a [profile] nor a setting in UTF-8", bad_line,
                  path);
}

tr_status_t tr_s3_profile_read(tr_arena_t *arena, tr_s3_profile_t *out_profile) {
  *out_profile = (tr_s3_profile_t){"", "", "", "", "", "", "", ""};
  const char *name = or_else(tr_s3_variable(arena, "AWS_PROFILE"), "default");
  profile_reader_t reader = {.arena = arena, .name = name, .profile = out_profile};
  TR_TRY(read_file(&reader, "AWS_CONFIG_FILE", "config"));
  TR_TRY(read_file(&reader, "AWS_SHARED_CREDENTIALS_FILE", "credentials"));
  if (reader.is_found || strcmp(name, "default") == 0) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "AWS_PROFILE: the shared files have no profile '%s'", name);
}

static bool consists_of(tr_str_t text, const char *characters) {
  return text.size && strspn(text.data, characters) >= text.size;
}

bool tr_s3_is_region(const char *text) {
  return strlen(text) <= TR_S3_MAX_REGION_SIZE && consists_of(tr_str(text), LETTERS_AND_DIGITS "-_");
}

// The error does not quote the URL, which may contain a password.
static tr_status_t complete_url(tr_arena_t *arena, const char *what, const char **url) {
  if (!**url) return TR_OK;
  tr_str_t rest = tr_str(*url);
  bool is_plain = tr_str_consume(&rest, "http://");
  if (!is_plain && !tr_str_consume(&rest, "https://"))
    is_plain = strcmp(tr_s3_variable(arena, "S3_USE_HTTPS"), "0") == 0;
  while (rest.size && rest.data[rest.size - 1] == '/') rest.size--;
  if (!consists_of(rest, LETTERS_AND_DIGITS "-._~:[]/") || *rest.data == '/' || strstr(rest.data, "://"))
    return tr_error(TR_FAILED_PRECONDITION, "the endpoint of %s must have the form https://HOST[:PORT][/PATH]", what);
  *url = tr_arena_printf(arena, "%s://%.*s", is_plain ? "http" : "https", TR_STR_ARGS(rest));
  return TR_OK;
}

// Leaves `*value` as it is if the variable is not set.
static tr_status_t read_number(tr_arena_t *arena, const char *variable, int32_t *value) {
  const char *text = tr_s3_variable(arena, variable);
  if (!*text || (tr_str_to_index(tr_str(text), value) && *value)) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "%s must be a positive number, not '%s'", variable, text);
}

static tr_status_t read_http_options(tr_arena_t *arena, tr_http_options_t *out_options) {
  int32_t connect_milliseconds = 10000;
  int32_t stall_milliseconds = 30000;
  int32_t max_attempts = 10;
  TR_TRY(read_number(arena, "S3_CONNECT_TIMEOUT_MSEC", &connect_milliseconds));
  TR_TRY(read_number(arena, "S3_REQUEST_TIMEOUT_MSEC", &stall_milliseconds));
  TR_TRY(read_number(arena, "AWS_MAX_ATTEMPTS", &max_attempts));
  *out_options =
      (tr_http_options_t){or_else(tr_s3_variable(arena, "AWS_CA_BUNDLE"), NULL), connect_milliseconds * TR_MILLISECOND,
                          stall_milliseconds * TR_MILLISECOND, max_attempts};
  return TR_OK;
}

static const char *amazon_domain(const char *region) {
  return strncmp(region, "cn-", strlen("cn-")) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
}

typedef struct {
  tr_arena_t *arena;
  tr_s3_config_t *config;
} config_reader_t;

static tr_status_t read_config(void *context) {
  tr_arena_t *arena = ((config_reader_t *)context)->arena;
  tr_s3_config_t *config = ((config_reader_t *)context)->config;
  tr_s3_profile_t profile;
  TR_TRY(tr_s3_profile_read(arena, &profile));
  const char *region = or_else(tr_s3_variable(arena, "AWS_REGION"), tr_s3_variable(arena, "AWS_DEFAULT_REGION"));
  config->region = region = or_else(region, or_else(profile.region, "us-east-1"));
  if (!tr_s3_is_region(region)) return tr_error(TR_FAILED_PRECONDITION, "'%s' is not the name of a region", region);
  const char *common = or_else(tr_s3_variable(arena, "AWS_ENDPOINT_URL"), profile.endpoint);
  config->endpoint =
      or_else(tr_s3_variable(arena, "AWS_ENDPOINT_URL_S3"), or_else(tr_s3_variable(arena, "S3_ENDPOINT"), common));
  config->sts_url = or_else(or_else(tr_s3_variable(arena, "AWS_ENDPOINT_URL_STS"), common),
                            tr_arena_printf(arena, "https://sts.%s.%s", region, amazon_domain(region)));
  TR_TRY(complete_url(arena, "S3", &config->endpoint));
  TR_TRY(complete_url(arena, "STS", &config->sts_url));
  return read_http_options(arena, &config->http);
}

tr_status_t tr_s3_config_read(tr_arena_t *arena, tr_s3_config_t *out_config) {
  return tr_arena_guard(arena, read_config, &(config_reader_t){arena, out_config});
}

tr_status_t tr_s3_config_get(const tr_s3_config_t **out_config) {
  static tr_mutex_t mutex;  // Guards the others until `is_read`.
  static tr_arena_t arena;
  static tr_s3_config_t config;
  static bool is_read;
  tr_lock(&mutex);
  tr_status_t status = is_read ? TR_OK : tr_s3_config_read(&arena, &config);
  if (status) tr_arena_deinit(&arena);
  is_read = !status;
  tr_unlock(&mutex);
  *out_config = &config;
  return status;
}

tr_status_t tr_s3_split_path(const char *path, tr_str_t *out_bucket, tr_str_t *out_key) {
  *out_key = tr_str(path);
  bool has_scheme = tr_str_consume(out_key, "s3://");
  *out_bucket = tr_str_split(out_key, '/');
  TR_REQUIRE(has_scheme && consists_of(*out_bucket, LETTERS_AND_DIGITS "-._") && *out_bucket->data != '.' &&
                 out_bucket->size <= MAX_BUCKET_SIZE,
             "'%.*s' is not the name of a bucket", TR_STR_ARGS(*out_bucket));
  TR_REQUIRE(out_key->size <= MAX_KEY_SIZE, "the key is longer than S3's limit of %d bytes", MAX_KEY_SIZE);
  return TR_OK;
}

void tr_s3_append_url(const tr_s3_config_t *config, const char *region, tr_str_t bucket, tr_str_t key, tr_buf_t *url) {
  // Amazon's certificates cover a bucket in the host's name only if it has no dots.
  bool is_in_host =
      !*config->endpoint && bucket.size <= MAX_LABEL_SIZE && consists_of(bucket, LOWER_CASE_AND_DIGITS "-");
  if (is_in_host) {
    tr_buf_printf(url, "https://%.*s.s3.%s.%s", TR_STR_ARGS(bucket), region, amazon_domain(region));
  } else if (*config->endpoint) {
    tr_buf_printf(url, "%s/%.*s", config->endpoint, TR_STR_ARGS(bucket));
  } else {
    tr_buf_printf(url, "https://s3.%s.%s/%.*s", region, amazon_domain(region), TR_STR_ARGS(bucket));
  }
  if (is_in_host || key.size) tr_buf_printf(url, "/");
  tr_url_append_encoded(url, key, "/");
}
