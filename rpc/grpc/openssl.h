// Helpers for OpenSSL's errors and for freeing its objects.
#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/macros.h"

// Returns the reason for the last failure on this thread, and clears OpenSSL's queue of errors.
static inline const char *tr_openssl_reason(void) {
  const char *reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason ? reason : "no reason is known";
}

static inline void tr_bio_free_indirect(BIO **bio) { BIO_free(*bio); }
static inline void tr_key_free_indirect(EVP_PKEY **key) { EVP_PKEY_free(*key); }
static inline void tr_x509_free_indirect(X509 **certificate) { X509_free(*certificate); }

#define TR_AUTO_BIO TR_CLEANUP(tr_bio_free_indirect) BIO
#define TR_AUTO_KEY TR_CLEANUP(tr_key_free_indirect) EVP_PKEY
#define TR_AUTO_X509 TR_CLEANUP(tr_x509_free_indirect) X509
