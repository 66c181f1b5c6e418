// Turns what S3 or STS has answered into a status, a listing or a time.
#pragma once

#include "io/s3/http.h"
#include "io/s3/xml.h"

// Returns OK if the response reports success. A failure that may pass is UNAVAILABLE, and a failed precondition is
// ABORTED. If `root_name` is not NULL, the body must be XML with that root, because an error can follow the code 200.
// `*out_root` is then that root, or else the <Error>, or NULL. The server's message is left out if it quotes one of
// `secrets`, an array that ends with NULL.
tr_status_t tr_s3_check_answer(const tr_http_response_t *response, const char *root_name, const char *const *secrets,
                               tr_arena_t *arena, const tr_xml_t **out_root);

// Gives a key that a listing contains. `is_encoded` says whether the listing's EncodingType is "url".
tr_status_t tr_s3_listed_key(const char *text, bool is_encoded, tr_arena_t *arena, tr_str_t *out_key);

// Parses a date of HTTP or a time of ISO 8601 in UTC, into seconds since 1970. Returns zero if `text` is neither.
int64_t tr_s3_parse_time(const char *text);
