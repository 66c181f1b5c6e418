// Lists the objects and the unfinished uploads in a folder, page by page. A folder has the form s3://BUCKET[/KEY], and
// every error names it. Thread-safe.
#pragma once

#include "io/s3/objects.h"

// Gets the part of a key that follows the folder. It ends in a slash if it stands for a folder, and is empty for the
// object with which some programs mark a folder.
typedef tr_status_t tr_s3_name_fn(void *context, tr_str_t name);

// Calls `visit` for each object and folder in `folder` whose name starts with `name_start`.
tr_status_t tr_s3_list(tr_wait_limit_t limit, const char *folder, const char *name_start, tr_s3_name_fn *visit,
                       void *context);

// Whether any key lies in `folder`, or it is a bucket.
tr_status_t tr_s3_is_folder(tr_wait_limit_t limit, const char *folder, bool *out_is_folder);

// Aborts the multipart uploads to the keys in `folder` whose names start with `name_start`.
tr_status_t tr_s3_abort_uploads(tr_wait_limit_t limit, const char *folder, const char *name_start);
