// Creates a certificate authority, and issues certificates from it. Keys are on the curve P-256.
#pragma once

#include <time.h>

#include "base/status.h"

typedef struct tr_authority tr_authority_t;

typedef struct {
  const char *stem;  // The files are STEM.pem and STEM.key. Neither may exist, and only the owner may read the key.
  const char *name;  // The holder's name, for people to read. Nothing checks it.
  // Names and IP addresses, ending with NULL. If `hosts` is NULL, the holder can only be a client.
  const char *const *hosts;
  time_t valid_from;
  time_t valid_until;
} tr_certificate_t;

tr_status_t tr_authority_create(const tr_certificate_t *own, tr_authority_t **out_authority);
void tr_authority_destroy(tr_authority_t *authority);

tr_status_t tr_authority_issue(const tr_authority_t *authority, const tr_certificate_t *certificate);
