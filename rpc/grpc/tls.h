// A process's certificate and key for mutual TLS, and the authorities that it trusts. They never change once loaded.
#pragma once

#include "base/status.h"

typedef struct tr_tls tr_tls_t;

// Paths of PEM files.
typedef struct {
  const char *certificate;  // Intermediate certificates may follow it.
  const char *key;
  const char *authority;  // The certificates of one or more authorities.
} tr_tls_files_t;

// Loads the files, and makes the checks that a peer would make, since a failed handshake explains nothing. Errors name
// the file.
tr_status_t tr_tls_load(tr_tls_files_t files, bool will_serve, tr_tls_t **out_tls);
void tr_tls_destroy(tr_tls_t *tls);

// Returns the contents of the files in place of their paths. The strings are borrowed from `tls`.
tr_tls_files_t tr_tls_texts(const tr_tls_t *tls);

// Checks that those who dial `host`, a name or an IP address, would accept the certificate.
tr_status_t tr_tls_check_host(const tr_tls_t *tls, const char *host);
