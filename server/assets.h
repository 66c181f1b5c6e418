// Files that are built into the program: those of server/page/, and "descriptors.pb", which is a FileDescriptorSet of
// all files in proto/. The script server/embed generates the C source that holds them.
#pragma once

#include "base/str.h"

typedef struct {
  const char *name;
  tr_str_t content;
} tr_asset_t;

extern const tr_asset_t tr_assets[];

// Returns the contents of a built-in file, which must exist.
static inline tr_str_t tr_asset(const char *name) {
  const tr_asset_t *asset = tr_assets;
  while (strcmp(asset->name, name) != 0) asset++;
  return asset->content;
}
