// The parts of the S3 client that send nothing. tests/s3 has the rest.
#include <stdlib.h>

#include "io/s3/answer.h"
#include "io/s3/signature.h"
#include "io/s3/upload.h"
#include "tests/io/files/scratch.h"

// `variables` has the form NAME=VALUE, and ends with NULL. It replaces the whole environment for a moment.
static tr_status_t configure(tr_arena_t *arena, const char **variables, tr_s3_config_t *out_config) {
  extern char **environ;
  char **usual = environ;
  environ = (char **)variables;
  tr_status_t status = tr_s3_config_read(arena, out_config);
  environ = usual;
  return status;
}

#define VARIABLES(...) ((const char *[]){__VA_ARGS__, NULL})

static void assert_url(const char **variables, const char *path, const char *expected) {
  TR_AUTO_ARENA arena = {0};
  tr_s3_config_t config;
  assert_ok(configure(&arena, variables, &config));
  tr_str_t bucket;
  tr_str_t key;
  assert_ok(tr_s3_split_path(path, &bucket, &key));
  TR_AUTO_BUF url = {0};
  tr_s3_append_url(&config, config.region, bucket, key, &url);
  assert_string_equal(url.data, expected);
}

static void urls_follow_the_environment(TR_UNUSED void **state) {
  assert_url(VARIABLES("A=1"), "s3://data/a b+ä/~", "https://data.s3.us-east-1.amazonaws.com/a%20b%2B%C3%A4/~");
  assert_url(VARIABLES("AWS_DEFAULT_REGION=eu-west-1"), "s3://data", "https://data.s3.eu-west-1.amazonaws.com/");
  assert_url(VARIABLES("AWS_REGION=cn-north-1"), "s3://my.data/k", "https://s3.cn-north-1.amazonaws.com.cn/my.data/k");
  assert_url(VARIABLES("S3_ENDPOINT=store:9000", "AWS_ENDPOINT_URL=http://other"), "s3://b/k",
             "https://store:9000/b/k");
  assert_url(VARIABLES("S3_ENDPOINT=store", "S3_USE_HTTPS=0"), "s3://b", "http://store/b");
  assert_url(VARIABLES("AWS_ENDPOINT_URL=http://[::1]:9/s3/\n"), "s3://b/k", "http://[::1]:9/s3/b/k");
}

static void sts_is_not_asked_at_the_endpoint_of_s3(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  tr_s3_config_t config;
  assert_ok(configure(&arena, VARIABLES("AWS_REGION=eu-west-1", "S3_ENDPOINT=store"), &config));
  assert_string_equal(config.sts_url, "https://sts.eu-west-1.amazonaws.com");
}

static void a_path_cannot_choose_the_host(TR_UNUSED void **state) {
  const char *paths[] = {"s3://a@b/k", "s3://a:1/k",  "s3://a?b/k", "s3://a#/k",
                         "s3://../k",  "s3://a\\b/k", "s3://%2e/k"};
  for (size_t i = 0; i < TR_COUNT_OF(paths); i++)
    assert_fails(tr_s3_split_path(paths[i], &(tr_str_t){0}, &(tr_str_t){0}), TR_INVALID_ARGUMENT, "bucket");
}

static void bad_settings_are_named(TR_UNUSED void **state) {
  test_write_file("broken", tr_str("[default]\nthe secret on a line of its own\n"));
  const char *cases[][2] = {{"S3_ENDPOINT=ftp://host", "must have the form"},
                            {"AWS_ENDPOINT_URL=https://user:password@host", "must have the form"},
                            {"AWS_REGION=a.b/c", "not the name of a region"},
                            {"AWS_MAX_ATTEMPTS=0", "AWS_MAX_ATTEMPTS"},
                            {"AWS_PROFILE=absent", "no profile 'absent'"},
                            {"AWS_CONFIG_FILE=absent", "'absent': No such file"},
                            {"AWS_SHARED_CREDENTIALS_FILE=broken", "line 2 of 'broken'"}};
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
    TR_AUTO_ARENA arena = {0};
    assert_fails(configure(&arena, VARIABLES(cases[i][0]), &(tr_s3_config_t){0}), TR_FAILED_PRECONDITION, cases[i][1]);
  }
}

static void a_shared_file_is_read_as_people_save_it(TR_UNUSED void **state) {
  const char *texts[] = {
      "[default]\nregion=other\n[profile work]\nregion=eu-west-1\nendpoint_url=http://store\n",
      "\xef\xbb\xbf[work]\r\nregion = eu-west-1 \r\n\r\nendpoint_url = http://store",
      "# Note\n[work] ; note\n\tREGION\t=\teu-west-1 # note\ns3 =\n  endpoint_url = http://store\n",
  };
  for (size_t i = 0; i < TR_COUNT_OF(texts); i++) {
    test_write_file("config", tr_str(texts[i]));
    TR_AUTO_ARENA arena = {0};
    tr_s3_config_t config;
    assert_ok(configure(&arena, VARIABLES("AWS_CONFIG_FILE=config", "AWS_PROFILE=work"), &config));
    assert_string_equal(config.region, "eu-west-1");
    assert_string_equal(config.endpoint, "http://store");
  }
}

// Amazon's botocore gives this signature.
static void the_copy_of_a_part_is_signed_as_amazon_signs_it(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  tr_s3_headers_t headers = {{"x-amz-copy-source-range:bytes=0-9", "x-amz-copy-source:/b/a%20b"}, 2};
  tr_sha256_t hash = tr_sha256(tr_str(""));
  tr_s3_signed_t request = {"PUT", "http://127.0.0.1:9/b/a%2Bb?partNumber=1&uploadId=x%2Fy", hash.hex, "eu-west-1",
                            1700000000};
  tr_s3_sign(&(tr_s3_credentials_t){"id", "secret", "token"}, &request, &arena, &headers);
  assert_string_equal(strstr(headers.lines[headers.count - 1], "Signature="),
                      "Signature=72e4dd2af940ae25cbbdea826558c10eb7bb6cacc80c4c04c6fe2c839167a455");
}

static void parts_stay_within_the_limits_of_s3(TR_UNUSED void **state) {
  uint64_t total = 0;
  for (int number = 1; number <= 10000; number++) {
    assert_in_range(tr_s3_part_size(number), 5 << 20, UINT64_C(5) << 30);
    total += tr_s3_part_size(number);
  }
  assert_true(total >= UINT64_C(5) << 40);
}

static tr_status_t check(int code, const char *body) {
  TR_AUTO_ARENA arena = {0};
  tr_http_response_t response = {code, .body = {(char *)body, .size = strlen(body)}};
  return tr_s3_check_answer(&response, "Result", (const char *[]){"hush", NULL}, &arena, &(const tr_xml_t *){0});
}

static void the_code_200_alone_is_no_success(TR_UNUSED void **state) {
  assert_ok(check(200, " \n <?xml version='1.0'?><Result/>"));
  assert_fails(check(200, "<Error><Code>InternalError</Code></Error>"), TR_UNAVAILABLE, "200 InternalError");
  assert_fails(check(200, "<Error><Code>PreconditionFailed</Code></Error>"), TR_ABORTED, "PreconditionFailed");
  assert_fails(check(200, "  "), TR_UNAVAILABLE, "not the XML");
  assert_fails(check(200, "<Result><ETag>"), TR_UNAVAILABLE, "not the XML");
  assert_fails(check(200, "<!DOCTYPE a [<!ENTITY b 'c'>]><Result/>"), TR_UNAVAILABLE, "DOCTYPE");
}

static void listed_keys_and_times_are_decoded(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  tr_str_t key;
  assert_ok(tr_s3_listed_key("a+b%2Bc%C3%a4%2", true, &arena, &key));
  assert_string_equal(key.data, "a b+cä%2");
  assert_ok(tr_s3_listed_key("a+b%20", false, &arena, &key));
  assert_string_equal(key.data, "a+b%20");
  assert_int_equal(tr_s3_parse_time("2023-11-14T22:13:20.500Z"), 1700000000);
  assert_int_equal(tr_s3_parse_time("Tue, 14 Nov 2023 22:13:20 GMT"), 1700000000);
  assert_int_equal(tr_s3_parse_time("soon"), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(urls_follow_the_environment),
      scratch_test(sts_is_not_asked_at_the_endpoint_of_s3),
      scratch_test(a_path_cannot_choose_the_host),
      scratch_test(bad_settings_are_named),
      scratch_test(a_shared_file_is_read_as_people_save_it),
      scratch_test(the_copy_of_a_part_is_signed_as_amazon_signs_it),
      scratch_test(parts_stay_within_the_limits_of_s3),
      scratch_test(the_code_200_alone_is_no_success),
      scratch_test(listed_keys_and_times_are_decoded),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
