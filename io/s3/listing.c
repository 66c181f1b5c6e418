#include "io/s3/listing.h"

#include "io/s3/answer.h"

typedef struct {
  tr_str_t bucket;
  tr_buf_t prefix;     // Of the keys that are listed.
  size_t folder_size;  // The start of the prefix that is the folder, with its slash.
  tr_s3_answer_t page;
  tr_s3_answer_t previous_page;  // Holds the markers from which the next page starts.
  bool is_encoded;
} listing_t;

static void deinit_listing(listing_t *listing) {
  tr_buf_deinit(&listing->prefix);
  tr_s3_answer_deinit(&listing->page);
  tr_s3_answer_deinit(&listing->previous_page);
}

static tr_status_t init_listing(listing_t *listing, const char *folder, const char *name_start) {
  tr_str_t key;
  TR_TRY(tr_s3_split_path(folder, &listing->bucket, &key));
  tr_buf_printf(&listing->prefix, "%.*s%s", TR_STR_ARGS(key), key.size && key.data[key.size - 1] != '/' ? "/" : "");
  listing->folder_size = listing->prefix.size;
  tr_buf_printf(&listing->prefix, "%s", name_start);
  return tr_buf_status(&listing->prefix);
}

static tr_status_t fetch_page(tr_wait_limit_t limit, const tr_s3_request_t *request, listing_t *listing) {
  tr_s3_answer_deinit(&listing->previous_page);
  listing->previous_page = listing->page;
  listing->page = (tr_s3_answer_t){0};
  TR_TRY(tr_s3_send(limit, request, &listing->page));
  listing->is_encoded = strcmp(tr_xml_text(listing->page.root, "EncodingType"), "url") == 0;
  return TR_OK;
}

static bool has_more_pages(const listing_t *listing) {
  return strcmp(tr_xml_text(listing->page.root, "IsTruncated"), "true") == 0;
}

static tr_status_t stuck(void) {
  return tr_error(TR_FAILED_PRECONDITION, "the server does not say where the next page starts");
}

// Gives no data for a key that cannot be a path, or that was not asked for.
static tr_status_t read_key(listing_t *listing, const tr_xml_t *entry, const char *field, tr_str_t *out_key) {
  TR_TRY(tr_s3_listed_key(tr_xml_text(entry, field), listing->is_encoded, &listing->page.arena, out_key));
  if (strlen(out_key->data) != out_key->size || strncmp(out_key->data, listing->prefix.data, listing->prefix.size) != 0)
    *out_key = (tr_str_t){0};
  return TR_OK;
}

// If `out_has_any` is not NULL, the listing ends at the first name.
static tr_status_t list_objects(tr_wait_limit_t limit, const char *folder, const char *name_start, tr_s3_name_fn *visit,
                                void *context, bool *out_has_any) {
  TR_CLEANUP(deinit_listing) listing_t listing = {0};
  TR_TRY(init_listing(&listing, folder, name_start));
  for (const char *token = NULL;;) {
    tr_s3_request_t request = {"GET", folder, .is_for_bucket = true,
                               .parameters = {{"continuation-token", token},
                                              {"delimiter", "/"},
                                              {"encoding-type", "url"},
                                              {"list-type", "2"},
                                              {"max-keys", out_has_any ? "1" : NULL},
                                              {"prefix", listing.prefix.data}},
                               .root_name = "ListBucketResult"};
    TR_TRY(fetch_page(limit, &request, &listing));
    for (const tr_xml_t *entry = listing.page.root->children; entry; entry = entry->next) {
      bool is_folder = strcmp(entry->name, "CommonPrefixes") == 0;
      tr_str_t key = {0};
      if (is_folder || strcmp(entry->name, "Contents") == 0)
        TR_TRY(read_key(&listing, entry, is_folder ? "Prefix" : "Key", &key));
      if (!key.data) continue;
      if (out_has_any) {
        *out_has_any = true;
        return TR_OK;
      }
      TR_TRY(visit(context, tr_str(key.data + listing.folder_size)));
    }
    if (!has_more_pages(&listing)) return TR_OK;
    const char *next = tr_xml_text(listing.page.root, "NextContinuationToken");
    if (!*next || (token && strcmp(next, token) == 0)) return stuck();
    token = next;
  }
}

tr_status_t tr_s3_list(tr_wait_limit_t limit, const char *folder, const char *name_start, tr_s3_name_fn *visit,
                       void *context) {
  return tr_status_annotate(list_objects(limit, folder, name_start, visit, context, NULL), "cannot list '%s'", folder);
}

tr_status_t tr_s3_is_folder(tr_wait_limit_t limit, const char *folder, bool *out_is_folder) {
  const char *slash = strchr(folder + strlen("s3://"), '/');
  *out_is_folder = !slash || !slash[1];
  return tr_status_annotate(list_objects(limit, folder, "", NULL, NULL, out_is_folder), "cannot list '%s'", folder);
}

static tr_status_t abort_page(tr_wait_limit_t limit, listing_t *listing) {
  for (const tr_xml_t *entry = listing->page.root->children; entry; entry = entry->next) {
    tr_str_t key = {0};
    if (strcmp(entry->name, "Upload") == 0) TR_TRY(read_key(listing, entry, "Key", &key));
    const char *id = tr_xml_text(entry, "UploadId");
    if (!key.data || !*id || strchr(key.data + listing->folder_size, '/')) continue;
    const char *path = tr_arena_printf(&listing->page.arena, "s3://%.*s/%s", TR_STR_ARGS(listing->bucket), key.data);
    TR_TRY(path ? tr_s3_abort_upload(limit, path, id) : tr_out_of_memory());
  }
  return TR_OK;
}

// The keys are not URL-encoded here, since some stores say that they have encoded them, and have not.
static tr_status_t abort_uploads(tr_wait_limit_t limit, const char *folder, const char *name_start) {
  TR_CLEANUP(deinit_listing) listing_t listing = {0};
  TR_TRY(init_listing(&listing, folder, name_start));
  for (const char *key = NULL, *id = NULL;;) {
    tr_s3_request_t request = {
        "GET", folder, .is_for_bucket = true,
        .parameters = {{"key-marker", key}, {"prefix", listing.prefix.data}, {"upload-id-marker", id}, {"uploads", ""}},
        .root_name = "ListMultipartUploadsResult"};
    TR_TRY(fetch_page(limit, &request, &listing));
    TR_TRY(abort_page(limit, &listing));
    if (!has_more_pages(&listing)) return TR_OK;
    const char *next_key = tr_xml_text(listing.page.root, "NextKeyMarker");
    const char *next_id = tr_xml_text(listing.page.root, "NextUploadIdMarker");
    if (key && strcmp(next_key, key) == 0 && strcmp(next_id, id) == 0) return stuck();
    key = next_key;
    id = next_id;
  }
}

tr_status_t tr_s3_abort_uploads(tr_wait_limit_t limit, const char *folder, const char *name_start) {
  return tr_status_annotate(abort_uploads(limit, folder, name_start), "cannot clear the uploads in '%s'", folder);
}
