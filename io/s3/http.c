#include "io/s3/http.h"

#define CURL_DISABLE_TYPECHECK  // Its macros need the functions' own names.
#include <ctype.h>
#include <curl/curl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/on_demand.h"
#include "base/random.h"
#include "base/streams.h"

enum { MAX_IDLE_CLIENTS = 48, BUFFER_SIZE = 256 << 10, MAX_BODY_SIZE = 16 << 20, MAX_HEADERS_SIZE = 256 << 10 };

#define FIRST_PAUSE (50 * TR_MILLISECOND)
#define MAX_PAUSE (5 * TR_SECOND)
#define MAX_RETRY_TIME (120 * TR_SECOND)

// libcurl brings thirty other libraries with it, so it is loaded only once it is needed.
// clang-format off
#define EACH_FUNCTION(X)                                                                                   \
  X(global_init) X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_reset) X(easy_cleanup) X(easy_strerror) \
  X(multi_init) X(multi_add_handle) X(multi_remove_handle) X(multi_perform) X(multi_poll)                  \
  X(multi_info_read) X(multi_cleanup) X(slist_append) X(slist_free_all)
// clang-format on

static struct {
#define DECLARE(name) __typeof__(curl_##name) *(name);
  EACH_FUNCTION(DECLARE)
  tr_status_t failure;
} curl;

static void load_curl(void) {
  void *library = TR_OPEN_ON_DEMAND("libcurl.so.4", RTLD_NOW);
  bool is_loaded = library;
#define LOAD(name) is_loaded = is_loaded && (curl.name = TR_FIND_ON_DEMAND(library, "curl_" #name));
  EACH_FUNCTION(LOAD)
  if (!is_loaded) {
    curl.failure = tr_error(TR_FAILED_PRECONDITION, "cannot load libcurl: %s", dlerror());
  } else if (curl.global_init(CURL_GLOBAL_DEFAULT)) {
    curl.failure = tr_error(TR_INTERNAL, "cannot start libcurl");
  }
}

tr_status_t tr_wait_limit_check(tr_wait_limit_t limit) {
  if (limit.cancel && tr_cancel_has_fired(limit.cancel)) return tr_cancel_reason(limit.cancel);
  return limit.deadline && tr_now() > limit.deadline ? tr_error(TR_DEADLINE_EXCEEDED, "no answer came in time") : TR_OK;
}

tr_status_t tr_wait_limit_sleep(tr_wait_limit_t limit, int64_t duration) {
  for (int64_t end = tr_now() + duration, left = duration; left > 0; left = end - tr_now()) {
    TR_TRY(tr_wait_limit_check(limit));
    usleep((useconds_t)(TR_MIN(left, TR_CANCEL_POLL_TIME) / TR_MICROSECOND));
  }
  return TR_OK;
}

// Serves one request at a time. The multi handle keeps the connections, and lets a transfer be interrupted.
typedef struct {
  CURLM *multi;
  CURL *easy;
} client_t;

static struct {
  tr_mutex_t mutex;
  client_t clients[MAX_IDLE_CLIENTS];
  int count;
} idle;

static void destroy_client(client_t client) {
  curl.easy_cleanup(client.easy);
  curl.multi_cleanup(client.multi);
}

static tr_status_t take_client(client_t *out_client) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_curl);
  if (curl.failure) return tr_status_clone(curl.failure);
  tr_lock(&idle.mutex);
  *out_client = idle.count ? idle.clients[--idle.count] : (client_t){0};
  tr_unlock(&idle.mutex);
  if (!out_client->multi) *out_client = (client_t){curl.multi_init(), curl.easy_init()};
  if (out_client->multi && out_client->easy) return TR_OK;
  destroy_client(*out_client);
  return tr_out_of_memory();
}

static void give_back(client_t client) {
  curl.easy_reset(client.easy);
  tr_lock(&idle.mutex);
  bool is_kept = idle.count < MAX_IDLE_CLIENTS;
  if (is_kept) idle.clients[idle.count++] = client;
  tr_unlock(&idle.mutex);
  if (!is_kept) destroy_client(client);
}

void tr_http_response_deinit(tr_http_response_t *response) {
  tr_buf_deinit(&response->body);
  tr_buf_deinit(&response->headers);
  *response = (tr_http_response_t){0};
}

const char *tr_http_header(const tr_http_response_t *response, const char *name) {
  size_t size = strlen(name);
  for (tr_str_t rest = tr_buf_str(&response->headers); rest.size;) {
    const char *line = tr_str_split(&rest, '\0').data;
    if (strncasecmp(line, name, size) == 0 && line[size] == ':')
      return line + size + 1 + strspn(line + size + 1, " \t");
  }
  return "";
}

typedef struct {
  client_t client;
  const tr_http_request_t *request;
  tr_http_response_t *response;
  curl_off_t bytes_moved;
  int64_t last_progress;
  char error[CURL_ERROR_SIZE];
} exchange_t;

// Keeps each line with a zero byte at its end.
static size_t receive_header(char *line, TR_UNUSED size_t one, size_t size, void *context) {
  tr_buf_t *headers = &((exchange_t *)context)->response->headers;
  size_t kept = size;
  while (kept && isspace((unsigned char)line[kept - 1])) kept--;
  tr_buf_append(headers, line, kept);
  tr_buf_append(headers, "", 1);
  return headers->failed || headers->size > MAX_HEADERS_SIZE ? 0 : size;
}

static int response_code(const exchange_t *exchange) {
  long code = 0;
  curl.easy_getinfo(exchange->client.easy, CURLINFO_RESPONSE_CODE, &code);
  return (int)code;
}

static size_t receive_body(char *bytes, TR_UNUSED size_t one, size_t size, void *context) {
  exchange_t *exchange = context;
  const tr_http_request_t *request = exchange->request;
  tr_http_response_t *response = exchange->response;
  if (!request->space || response_code(exchange) / 100 != 2) {
    tr_buf_append(&response->body, bytes, size);
    return response->body.failed || response->body.size > MAX_BODY_SIZE ? 0 : size;
  }
  if (size > request->space_size - response->size) return 0;
  memcpy((char *)request->space + response->size, bytes, size);
  response->size += size;
  return size;
}

static int note_progress(void *context, TR_UNUSED curl_off_t to_receive, curl_off_t received,
                         TR_UNUSED curl_off_t to_send, curl_off_t sent) {
  exchange_t *exchange = context;
  if (received + sent != exchange->bytes_moved) exchange->last_progress = tr_now();
  exchange->bytes_moved = received + sent;
  return 0;
}

// The Python wheel takes Debian's libcurl to systems that keep their authorities elsewhere: Red Hat's and SUSE's.
// Returns NULL if libcurl's own default will do.
static const char *foreign_ca_file(void) {
  static const char *const files[] = {"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem"};
  if (access("/etc/ssl/certs/ca-certificates.crt", R_OK) == 0) return NULL;
  for (size_t i = 0; i < TR_COUNT_OF(files); i++) {
    if (access(files[i], R_OK) == 0) return files[i];
  }
  return NULL;
}

// Returns false if there is no memory.
static bool set_options(const tr_http_options_t *options, exchange_t *exchange, const struct curl_slist *headers) {
  const tr_http_request_t *request = exchange->request;
  bool has_failed = false;
#define SET(option, value) (has_failed |= curl.easy_setopt(exchange->client.easy, CURLOPT_##option, value) != CURLE_OK)
  SET(URL, request->url);
  SET(PATH_AS_IS, 1L);
  SET(CUSTOMREQUEST, request->method);
  SET(NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
  SET(HTTPHEADER, headers);
  SET(USERAGENT, "tryst");
  SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  SET(NOSIGNAL, 1L);
  SET(QUICK_EXIT, 1L);  // An interrupted request does not wait for its DNS query.
  SET(CONNECTTIMEOUT_MS, (long)(options->connect_timeout / TR_MILLISECOND));
  SET(BUFFERSIZE, (long)BUFFER_SIZE);
  SET(UPLOAD_BUFFERSIZE, (long)BUFFER_SIZE);
  SET(ERRORBUFFER, exchange->error);
  SET(HEADERFUNCTION, receive_header);
  SET(HEADERDATA, exchange);
  SET(WRITEFUNCTION, receive_body);
  SET(WRITEDATA, exchange);
  SET(XFERINFOFUNCTION, note_progress);
  SET(XFERINFODATA, exchange);
  SET(NOPROGRESS, 0L);
  if (request->body.data) {
    SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    SET(POSTFIELDS, request->body.data);
  }
  const char *ca_file = options->ca_file ? options->ca_file : foreign_ca_file();
  if (ca_file) {
    SET(CAINFO, ca_file);
    SET(CAPATH, NULL);
  }
  return !has_failed;
}

static tr_status_t status_of(CURLcode result, const exchange_t *exchange) {
  const char *reason = *exchange->error ? exchange->error : curl.easy_strerror(result);
  switch (result) {
    case CURLE_OK: return TR_OK;
    case CURLE_OUT_OF_MEMORY: return tr_out_of_memory();
    case CURLE_WRITE_ERROR:
      if (exchange->response->body.failed || exchange->response->headers.failed) return tr_out_of_memory();
      return tr_error(TR_FAILED_PRECONDITION, "the server's answer is longer than what was asked for");
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return tr_error(TR_FAILED_PRECONDITION, "%s; AWS_CA_BUNDLE names the authorities to trust", reason);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL: return tr_error(TR_FAILED_PRECONDITION, "the endpoint is unusable: %s", reason);
    default: return tr_error(TR_UNAVAILABLE, "%s", reason);
  }
}

static tr_status_t drive(const tr_http_options_t *options, tr_wait_limit_t limit, exchange_t *exchange) {
  CURLM *multi = exchange->client.multi;
  for (int running;;) {
    TR_TRY(tr_wait_limit_check(limit));
    if (curl.multi_perform(multi, &running)) return tr_out_of_memory();
    const CURLMsg *message = curl.multi_info_read(multi, &running);
    if (message) return status_of(message->data.result, exchange);
    if (tr_now() - exchange->last_progress > options->stall_timeout)
      return tr_error(TR_UNAVAILABLE, "the server has been silent for %g s",
                      (double)options->stall_timeout / TR_SECOND);
    if (curl.multi_poll(multi, NULL, 0, TR_CANCEL_POLL_TIME / TR_MILLISECOND, NULL)) return tr_out_of_memory();
  }
}

// Returns NULL if there is no memory.
static struct curl_slist *list_headers(const char *const *headers) {
  struct curl_slist *list = curl.slist_append(NULL, "Expect:");  // Spares each upload a round trip.
  for (; list && *headers; headers++) {
    if (curl.slist_append(list, *headers)) continue;
    curl.slist_free_all(list);
    return NULL;
  }
  return list;
}

tr_status_t tr_http_send(const tr_http_options_t *options, tr_wait_limit_t limit, const tr_http_request_t *request,
                         tr_http_response_t *response) {
  tr_http_response_deinit(response);
  tr_stream_expect_wait();
  exchange_t exchange = {.request = request, .response = response};
  TR_TRY(take_client(&exchange.client));
  exchange.last_progress = tr_now();
  client_t client = exchange.client;
  struct curl_slist *headers = list_headers(request->headers);
  bool is_ready =
      headers && set_options(options, &exchange, headers) && !curl.multi_add_handle(client.multi, client.easy);
  tr_status_t status = is_ready ? drive(options, limit, &exchange) : tr_out_of_memory();
  if (!status) response->code = response_code(&exchange);
  curl.multi_remove_handle(client.multi, client.easy);
  give_back(client);
  curl.slist_free_all(headers);
  return status;
}

tr_status_t tr_http_retry(const tr_http_options_t *options, tr_wait_limit_t limit,
                          tr_status_t (*attempt)(void *context), void *context) {
  int64_t end = tr_now() + MAX_RETRY_TIME;
  int64_t pause = FIRST_PAUSE;
  for (int count = 1;; count++, pause = TR_MIN(2 * pause, MAX_PAUSE)) {
    tr_status_t status = attempt(context);
    if (tr_status_code(status) != TR_UNAVAILABLE) return status;
    if (count >= options->max_attempts || tr_now() > end) return tr_status_append(status, ", in attempt %d", count);
    tr_status_free(status);
    TR_TRY(tr_wait_limit_sleep(limit, pause / 2 + (int64_t)(tr_random_id() % (uint64_t)(pause / 2))));
  }
}

void tr_url_append_encoded(tr_buf_t *url, tr_str_t text, const char *kept) {
  for (size_t i = 0; i < text.size; i++) {
    unsigned char c = (unsigned char)text.data[i];
    if (c && ((isascii(c) && isalnum(c)) || strchr("-._~", c) || strchr(kept, c))) {
      tr_buf_append(url, &c, 1);
    } else {
      tr_buf_printf(url, "%%%02X", c);
    }
  }
  tr_buf_printf(url, "%s", "");
}
