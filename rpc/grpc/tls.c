#include "rpc/grpc/tls.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "rpc/grpc/grpc.h"
#include "rpc/grpc/openssl.h"

enum { MAX_FILE_SIZE = 1 << 20, SECURITY_LEVEL = 2 };  // Level 2 asks for 112 bits, as in RSA with 2048.

typedef STACK_OF(X509) certificates_t;

struct tr_tls {
  char *certificate_text;
  char *key_text;
  char *authority_text;
  certificates_t *chain;  // The process's own certificate is the first.
  certificates_t *authorities;
};

static tr_status_t read_text(const char *path, char **out_text) {
  char *text = *out_text = tr_alloc(MAX_FILE_SIZE + 1);
  if (!text) return tr_out_of_memory();
  FILE *file = fopen(path, "re");
  if (!file) return tr_system_error(errno, "cannot open '%s'", path);
  size_t size = fread(text, 1, MAX_FILE_SIZE, file);
  text[size] = '\0';
  tr_status_t status = ferror(file) ? tr_system_error(errno, "cannot read '%s'", path) : TR_OK;
  fclose(file);
  TR_TRY(status);
  TR_REQUIRE(size < MAX_FILE_SIZE, "'%s' is too large for a certificate or a key", path);
  return TR_OK;
}

static tr_status_t load_certificates(const char *path, char **out_text, certificates_t **out_certificates) {
  TR_TRY(read_text(path, out_text));
  TR_AUTO_BIO *input = BIO_new_mem_buf(*out_text, -1);
  *out_certificates = sk_X509_new_null();
  if (!input || !*out_certificates) return tr_out_of_memory();
  for (X509 *next; (next = PEM_read_bio_X509(input, NULL, NULL, ""));) {
    if (sk_X509_push(*out_certificates, next)) continue;
    X509_free(next);
    return tr_out_of_memory();
  }
  bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const char *reason = tr_openssl_reason();
  TR_REQUIRE(is_at_end, "'%s' holds a damaged certificate: %s", path, reason);
  TR_REQUIRE(sk_X509_num(*out_certificates) > 0, "'%s' holds no certificate in PEM form", path);
  return TR_OK;
}

static tr_status_t load_key(tr_tls_t *tls, tr_tls_files_t files) {
  TR_TRY(read_text(files.key, &tls->key_text));
  TR_AUTO_BIO *input = BIO_new_mem_buf(tls->key_text, -1);
  if (!input) return tr_out_of_memory();
  TR_AUTO_KEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");  // Without the "" it would ask the terminal.
  bool matches = key && X509_check_private_key(sk_X509_value(tls->chain, 0), key);
  ERR_clear_error();
  TR_REQUIRE(key, "'%s' holds no private key in PEM form without a passphrase", files.key);
  TR_REQUIRE(matches, "the key '%s' does not belong to the certificate '%s'", files.key, files.certificate);
  return TR_OK;
}

static tr_status_t wrong_time(const char *culprit, const char *what, const ASN1_TIME *time) {
  struct tm parts = {0};
  char date[64] = "an unreadable date";
  if (ASN1_TIME_to_tm(time, &parts)) strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S UTC", &parts);
  return tr_invalid("the certificate '%s' %s %s", culprit, what, date);
}

static tr_status_t explain_rejection(const tr_tls_t *tls, tr_tls_files_t files, X509_STORE_CTX *check, int purpose) {
  int error = X509_STORE_CTX_get_error(check);
  const X509 *rejected = X509_STORE_CTX_get_current_cert(check);
  const char *culprit = files.certificate;
  for (int i = 0; i < sk_X509_num(tls->authorities); i++) {
    if (rejected == sk_X509_value(tls->authorities, i)) culprit = files.authority;
  }
  switch (error) {
    case X509_V_ERR_CERT_HAS_EXPIRED: return wrong_time(culprit, "expired on", X509_get0_notAfter(rejected));
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return wrong_time(culprit, "is not valid before", X509_get0_notBefore(rejected));
    case X509_V_ERR_INVALID_PURPOSE:
      return tr_invalid("the certificate '%s' is not meant for a TLS %s", culprit,
                        purpose == X509_PURPOSE_SSL_SERVER ? "server" : "client");
    default:
      return tr_invalid("the certificate '%s' is not trusted by the CA '%s': %s", files.certificate, files.authority,
                        X509_verify_cert_error_string(error));
  }
}

static tr_status_t verify(const tr_tls_t *tls, tr_tls_files_t files, int purpose) {
  X509_STORE_CTX *check = X509_STORE_CTX_new();
  tr_status_t status = TR_OK;
  if (check && X509_STORE_CTX_init(check, NULL, sk_X509_value(tls->chain, 0), tls->chain)) {
    X509_STORE_CTX_set0_trusted_stack(check, tls->authorities);
    X509_STORE_CTX_set_purpose(check, purpose);
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check), SECURITY_LEVEL);
    if (X509_verify_cert(check) != 1) status = explain_rejection(tls, files, check, purpose);
  } else {
    status = tr_out_of_memory();
  }
  X509_STORE_CTX_free(check);
  ERR_clear_error();
  return status;
}

static tr_status_t load(tr_tls_t *tls, tr_tls_files_t files, bool will_serve) {
  TR_TRY(load_certificates(files.certificate, &tls->certificate_text, &tls->chain));
  TR_TRY(load_certificates(files.authority, &tls->authority_text, &tls->authorities));
  TR_TRY(load_key(tls, files));
  TR_TRY(verify(tls, files, X509_PURPOSE_SSL_CLIENT));  // Servers dial too.
  return will_serve ? verify(tls, files, X509_PURPOSE_SSL_SERVER) : TR_OK;
}

tr_status_t tr_tls_load(tr_tls_files_t files, bool will_serve, tr_tls_t **out_tls) {
  *out_tls = NULL;
  tr_tls_t *tls = TR_NEW(tr_tls_t);
  if (!tls) return tr_out_of_memory();
  tr_status_t status = load(tls, files, will_serve);
  if (status) {
    tr_tls_destroy(tls);
  } else {
    *out_tls = tls;
  }
  return status;
}

void tr_tls_destroy(tr_tls_t *tls) {
  if (!tls) return;
  sk_X509_pop_free(tls->chain, X509_free);
  sk_X509_pop_free(tls->authorities, X509_free);
  tr_free(tls->certificate_text);
  tr_free(tls->key_text);
  tr_free(tls->authority_text);
  tr_free(tls);
}

static void list_hosts(const X509 *certificate, tr_buf_t *out_text) {
  GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
  for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
    int type;
    const ASN1_STRING *value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
    if (type != GEN_DNS && type != GEN_IPADD) continue;
    tr_str_t host = {(const char *)ASN1_STRING_get0_data(value), (size_t)ASN1_STRING_length(value)};
    char text[INET6_ADDRSTRLEN];
    if (type == GEN_IPADD) {
      if (host.size != sizeof(struct in_addr) && host.size != sizeof(struct in6_addr)) continue;
      host = tr_str(inet_ntop(host.size == sizeof(struct in_addr) ? AF_INET : AF_INET6, host.data, text, sizeof text));
    }
    tr_buf_printf(out_text, "%s%.*s", out_text->size ? ", " : "", TR_STR_ARGS(host));
  }
  GENERAL_NAMES_free(names);
}

tr_status_t tr_tls_check_host(const tr_tls_t *tls, const char *host) {
  enum { NO_IP_ADDRESS = -2 };
  X509 *certificate = sk_X509_value(tls->chain, 0);
  int match = X509_check_ip_asc(certificate, host, 0);
  if (match == NO_IP_ADDRESS) match = X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL);
  if (match == 1) return TR_OK;
  TR_AUTO_BUF hosts = {0};
  list_hosts(certificate, &hosts);
  TR_TRY(tr_buf_status(&hosts));
  return tr_invalid("the certificate is for %s, not for %s", hosts.size ? hosts.data : "no host", host);
}

tr_tls_files_t tr_tls_texts(const tr_tls_t *tls) {
  return (tr_tls_files_t){tls->certificate_text, tls->key_text, tls->authority_text};
}

grpc_channel_credentials *tr_grpc_channel_credentials(const tr_tls_t *tls) {
  if (!tls) return grpc_insecure_credentials_create();
  grpc_ssl_pem_key_cert_pair own = {tls->key_text, tls->certificate_text};
  return grpc_ssl_credentials_create(tls->authority_text, &own, NULL, NULL);
}

grpc_server_credentials *tr_grpc_server_credentials(const tr_tls_t *tls) {
  if (!tls) return grpc_insecure_server_credentials_create();
  grpc_ssl_pem_key_cert_pair own = {tls->key_text, tls->certificate_text};
  return grpc_ssl_server_credentials_create_ex(tls->authority_text, &own, 1,
                                               GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, NULL);
}
