// Reads the small XML documents with which S3 and STS answer.
#pragma once

#include "base/arena.h"

typedef struct tr_xml {
  const char *name;
  const char *text;  // Empty if the element has children.
  const struct tr_xml *children;
  const struct tr_xml *next;
} tr_xml_t;

// The elements live in `arena`. Returns UNAVAILABLE for a malformed document, since that has usually been cut short.
tr_status_t tr_xml_parse(tr_str_t document, tr_arena_t *arena, const tr_xml_t **out_root);

// Returns the first child of that name, or NULL. `parent` may be NULL.
const tr_xml_t *tr_xml_child(const tr_xml_t *parent, const char *name);

// Returns the text of that child, or "".
const char *tr_xml_text(const tr_xml_t *parent, const char *name);
