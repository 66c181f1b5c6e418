// A target for what the S3 client parses: URLs, the answers of a store, and AWS's shared files. It sends nothing.
#include <stdlib.h>

#include "io/files/path.h"
#include "io/s3/answer.h"
#include "io/s3/config.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"

enum { URL, ANSWER, SHARED_FILE, VARIANT_COUNT };

// A path has one spelling, and its URL stays under its bucket at the endpoint.
static tr_status_t read_url(tr_str_t input) {
  TR_AUTO_ARENA arena = {0};
  tr_path_t path;
  tr_path_t again;
  TR_TRY(tr_path_make(tr_str("s3://"), tr_arena_printf(&arena, "b%.*s", TR_STR_ARGS(input)), &path));
  fuzz_require(tr_path_make(tr_str(path.text), "", &again));
  if (strcmp(path.text, again.text) != 0) abort();
  tr_str_t bucket;
  tr_str_t key;
  TR_TRY(tr_s3_split_path(path.text, &bucket, &key));
  TR_AUTO_BUF url = {0};
  tr_s3_append_url(&(tr_s3_config_t){.endpoint = "endpoint"}, "region", bucket, key, &url);
  if (strpbrk(url.data, "?#@: \\\r\n") || strstr(url.data, "/../") || strstr(url.data, "//")) abort();
  return TR_OK;
}

static tr_status_t read_elements(const tr_xml_t *element, tr_arena_t *arena) {
  for (; element; element = element->next) {
    tr_s3_parse_time(element->text);
    TR_TRY(tr_s3_listed_key(element->text, true, arena, &(tr_str_t){0}));
    TR_TRY(read_elements(element->children, arena));
  }
  return TR_OK;
}

static tr_status_t read_answer(tr_str_t input) {
  TR_AUTO_ARENA arena = {0};
  tr_http_response_t response = {200, .body = {(char *)input.data, .size = input.size}};
  const tr_xml_t *root;
  tr_status_t status = tr_s3_check_answer(&response, "Result", (const char *[]){"hush", NULL}, &arena, &root);
  if (status && strstr(tr_status_message(status), "hush")) abort();
  return status ? status : read_elements(root, &arena);
}

static tr_status_t read_shared_file(tr_str_t input) {
  fuzz_write_file("aws", input);
  setenv("AWS_CONFIG_FILE", "aws", true);
  TR_AUTO_ARENA arena = {0};
  tr_status_t status = tr_s3_config_read(&arena, &(tr_s3_config_t){0});
  unsetenv("AWS_CONFIG_FILE");
  return status;
}

static tr_status_t run(tr_str_t input) {
  size_t variant = fuzz_take_variant(&input, VARIANT_COUNT);
  return (variant == URL ? read_url : variant == ANSWER ? read_answer : read_shared_file)(input);
}

static void seed(fuzz_seeds_t *seeds) {
  fuzz_seed(seeds, URL, tr_str("ucket//a b/./c+%/"));
  fuzz_seed(seeds, ANSWER,
            tr_str("<Result><Key>a+b%2B</Key><Error><Code>x</Code><Message>hush</Message></Error>"
                   "<Expiration>2023-11-14T22:13:20Z</Expiration></Result>"));
  fuzz_seed(seeds, SHARED_FILE,
            tr_str("[default]\nregion = a-1\nendpoint_url = http://a:1/b/\n[profile b]\nrole_arn=c"));
}

const fuzz_target_t fuzz_s3 = {"s3", run, seed, .has_variants = true};
