// What a process shows and trusts in mutual TLS. Immutable once loaded.
#pragma once

#include "base/status.h"

typedef struct tr_tls tr_tls_t;

// Paths of PEM files.
typedef struct {
  const char *certificate;  // Intermediate certificates may follow it.
  const char *key;
  const char *authority;  // One or more.
} tr_tls_files_t;

// Checks what a peer would check, since a failed handshake explains nothing. Errors name the file.
tr_status_t tr_tls_load(tr_tls_files_t files, bool will_serve, tr_tls_t **out_tls);
void tr_tls_destroy(tr_tls_t *tls);

// The contents of the files, in place of their paths. Borrowed.
tr_tls_files_t tr_tls_texts(const tr_tls_t *tls);

// Checks that those who dial `host`, a name or an IP address, would accept the certificate.
tr_status_t tr_tls_check_host(const tr_tls_t *tls, const char *host);
