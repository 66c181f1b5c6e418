#include "rpc/grpc/authority.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/random.h"
#include "rpc/grpc/openssl.h"

struct tr_authority {
  X509 *certificate;
  EVP_PKEY *key;
};

static bool add_extension(X509 *certificate, X509 *issuer, int kind, const char *value) {
  X509V3_CTX context = {0};
  X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
  X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
  bool is_added = extension && X509_add_ext(certificate, extension, -1);
  X509_EXTENSION_free(extension);
  return is_added;
}

static bool add_hosts(X509 *certificate, const char *const *hosts) {
  GENERAL_NAMES *names = GENERAL_NAMES_new();
  bool is_added = names != NULL;
  for (; is_added && *hosts; hosts++) {
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, GEN_IPADD, *hosts, 0);
    if (!name) name = a2i_GENERAL_NAME(NULL, NULL, NULL, GEN_DNS, *hosts, 0);
    is_added = name && sk_GENERAL_NAME_push(names, name);
    if (!is_added) GENERAL_NAME_free(name);
  }
  is_added = is_added && X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
  GENERAL_NAMES_free(names);
  return is_added;
}

static bool add_uses(X509 *certificate, X509 *issuer, const char *const *hosts) {
  if (certificate == issuer) {
    return add_extension(certificate, issuer, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
           add_extension(certificate, issuer, NID_key_usage, "critical,keyCertSign");
  }
  return add_extension(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
         add_extension(certificate, issuer, NID_key_usage, "critical,digitalSignature") &&
         add_extension(certificate, issuer, NID_authority_key_identifier, "keyid") &&
         add_extension(certificate, issuer, NID_ext_key_usage, hosts ? "clientAuth,serverAuth" : "clientAuth") &&
         (!hosts || add_hosts(certificate, hosts));
}

static bool fill_and_sign(X509 *certificate, EVP_PKEY *key, const tr_certificate_t *wanted,
                          const tr_authority_t *issuer) {
  int name_size = (int)strnlen(wanted->name, ub_common_name);
  return X509_set_version(certificate, X509_VERSION_3) &&
         ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), tr_random_id()) &&
         ASN1_TIME_set(X509_getm_notBefore(certificate), wanted->valid_from) &&
         ASN1_TIME_set(X509_getm_notAfter(certificate), wanted->valid_until) &&
         X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_ASC,
                                    (const unsigned char *)wanted->name, name_size, -1, 0) &&
         X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
         X509_set_pubkey(certificate, key) &&
         add_extension(certificate, issuer->certificate, NID_subject_key_identifier, "hash") &&
         add_uses(certificate, issuer->certificate, wanted->hosts) && X509_sign(certificate, issuer->key, EVP_sha256());
}

// Writes the key, or if that is NULL the certificate.
static tr_status_t write_pem(const char *stem, const X509 *certificate, const EVP_PKEY *key) {
  TR_AUTO_BUF path = {0};
  tr_buf_printf(&path, "%s.%s", stem, key ? "key" : "pem");
  TR_TRY(tr_buf_status(&path));
  int file = open(path.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, key ? 0600 : 0644);
  if (file < 0) return tr_system_error(errno, "cannot create '%s'", path.data);
  TR_AUTO_BIO *output = BIO_new_fd(file, BIO_NOCLOSE);
  bool is_written = output && (key ? PEM_write_bio_PrivateKey(output, key, NULL, NULL, 0, NULL, NULL)
                                   : PEM_write_bio_X509(output, certificate));
  if (close(file) == 0 && is_written) return TR_OK;
  tr_status_t status = tr_system_error(errno, "cannot write '%s'", path.data);
  unlink(path.data);
  return status;
}

// `certificate` and `key` are NULL if they could not be made.
static tr_status_t issue(X509 *certificate, EVP_PKEY *key, const tr_certificate_t *wanted,
                         const tr_authority_t *issuer) {
  if (!certificate || !key || !fill_and_sign(certificate, key, wanted, issuer)) {
    return tr_error(TR_INTERNAL, "cannot make the certificate '%s.pem': %s", wanted->stem, tr_openssl_reason());
  }
  ERR_clear_error();
  TR_TRY(write_pem(wanted->stem, certificate, NULL));
  return write_pem(wanted->stem, NULL, key);
}

tr_status_t tr_authority_create(const tr_certificate_t *own, tr_authority_t **out_authority) {
  *out_authority = NULL;
  tr_authority_t *authority = TR_NEW(tr_authority_t);
  if (!authority) return tr_out_of_memory();
  *authority = (tr_authority_t){X509_new(), EVP_EC_gen("P-256")};
  tr_status_t status = issue(authority->certificate, authority->key, own, authority);
  if (status) {
    tr_authority_destroy(authority);
  } else {
    *out_authority = authority;
  }
  return status;
}

void tr_authority_destroy(tr_authority_t *authority) {
  if (!authority) return;
  X509_free(authority->certificate);
  EVP_PKEY_free(authority->key);
  tr_free(authority);
}

tr_status_t tr_authority_issue(const tr_authority_t *authority, const tr_certificate_t *certificate) {
  TR_AUTO_X509 *made = X509_new();
  TR_AUTO_KEY *key = EVP_EC_gen("P-256");
  return issue(made, key, certificate, authority);
}
