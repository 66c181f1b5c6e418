// The Upload method. tests/tf/test_model_weights.py uploads real models.
#include <unistd.h>

#include "tests/services/jobs/rig.h"

static const char *begin_upload(const char *target) {
  const Tryst__V1__UploadResponse *response = call(target, "Upload", "file: 'assets/words' data: 'one'");
  return response->upload_id;
}

static tr_status_t try_upload(const char *target, const char *id, const char *fields) {
  void *response;
  return try_call(target, "Upload", test_format("upload_id: '%s' %s", id, fields), &response);
}

static bool has_model(const char *state_folder, const char *name) {
  return exists(state_folder, test_format("models/%s", name));
}

static void pieces_are_appended_until_the_upload_is_discarded(TR_UNUSED void **state) {
  const char *folder = fresh_path("state");
  rig_t rig = start_rig(FLAGS("--state-dir", folder));
  const char *id = begin_upload(rig.target);
  assert_ok(try_upload(rig.target, id, "file: 'assets/words' offset: 3 data: ' two'"));
  assert_string_equal(read_text(test_format("%s/models/%s/assets/words", folder, id)), "one two");
  assert_ok(try_upload(rig.target, id, "discard: true"));
  assert_false(has_model(folder, id));
  assert_fails(try_upload(rig.target, id, "file: 'more'"), TR_NOT_FOUND, "has no upload");
}

static void a_wrong_piece_ends_its_upload(TR_UNUSED void **state) {
  const char *folder = fresh_path("state");
  rig_t rig = start_rig(FLAGS("--state-dir", folder));
  static const char *const mistakes[][2] = {
      {"file: 'assets/words' offset: 2", "has 3 bytes so far, not 2"},
      {"file: ''", "not the name of a file"},
      {"file: '/words'", "not the name of a file"},
      {"file: 'assets/../../words'", "not the name of a file"},
      {"file: 'a\\0b'", "zero byte"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(mistakes); i++) {
    const char *id = begin_upload(rig.target);
    assert_fails(try_upload(rig.target, id, mistakes[i][0]), TR_INVALID_ARGUMENT, mistakes[i][1]);
    assert_false(has_model(folder, id));
  }
  assert_fails(try_upload(rig.target, "..", "file: 'words'"), TR_NOT_FOUND, "has no upload");
}

static void an_abandoned_upload_is_removed(TR_UNUSED void **state) {
  const char *folder = fresh_path("state");
  rig_t rig = start_rig(FLAGS("--state-dir", folder, "--orphan-timeout", "50ms"));
  const char *ids[] = {begin_upload(rig.target), begin_upload(rig.target)};
  for (int64_t deadline = tr_now() + TEST_TIMEOUT; has_model(folder, ids[0]) || has_model(folder, ids[1]); usleep(1000))
    assert_true(tr_now() < deadline);
  assert_true(exists(folder, "models"));
}

static void a_submission_uses_up_its_upload_even_if_it_is_refused(TR_UNUSED void **state) {
  const char *folder = fresh_path("state");
  rig_t rig = start_rig(FLAGS("--state-dir", folder));
  const char *id = begin_upload(rig.target);
  const char *spec = test_format("%s model { upload_id: '%s' restore_op: 'init' }", counting(1), id);
  Tryst__V1__Job *job;
  assert_fails(try_submit(rig.target, spec, "", &job), TR_INVALID_ARGUMENT, "the upload has no checkpoint");
  assert_fails(try_submit(rig.target, spec, "", &job), TR_NOT_FOUND, "has no upload");
  assert_int_equal(rmdir(test_format("%s/models", folder)), 0);
}

static void an_export_needs_a_model_and_an_absolute_path(TR_UNUSED void **state) {
  rig_t rig = start_rig(NULL);
  Tryst__V1__Job *job;
  assert_fails(try_submit(rig.target, "export_folder: 'out'", "", &job), TR_INVALID_ARGUMENT, "not an absolute path");
  assert_fails(try_submit(rig.target, test_format("export_folder: '%s'", fresh_path("out")), "", &job),
               TR_INVALID_ARGUMENT, "only a SavedModel");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      job_test(pieces_are_appended_until_the_upload_is_discarded),
      job_test(a_wrong_piece_ends_its_upload),
      job_test(an_abandoned_upload_is_removed),
      job_test(a_submission_uses_up_its_upload_even_if_it_is_refused),
      job_test(an_export_needs_a_model_and_an_absolute_path),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
