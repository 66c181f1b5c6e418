#include "graph/cluster.h"

#include "tests/support/support.h"

static void assert_tasks(const char *spec, const char *expected) {
  TR_CLEANUP(tr_cluster_deinit) tr_cluster_t cluster = {0};
  TR_AUTO_BUF listing = {0};
  assert_ok(tr_cluster_parse(spec, &cluster));
  for (const tr_task_t *task = cluster.tasks.items; task < cluster.tasks.items + cluster.tasks.count; task++) {
    tr_buf_printf(&listing, "%s%d %s; ", task->job, task->index, task->address);
  }
  assert_string_equal(listing.data, expected);
}

static void assert_refused(const char *spec, const char *reason) {
  TR_CLEANUP(tr_cluster_deinit) tr_cluster_t cluster = {0};
  assert_fails(tr_cluster_parse(spec, &cluster), TR_INVALID_ARGUMENT, reason);
}

static void a_task_without_an_index_follows_the_one_before(TR_UNUSED void **state) {
  assert_tasks("w=a:1,7@b:1,c:1,2@grpc://[::1]:1;p=3@d:1", "p3 d:1; w0 a:1; w2 [::1]:1; w7 b:1; w8 c:1; ");
}

static void bad_indexes_are_refused(TR_UNUSED void **state) {
  assert_refused("w=a:1,0@b:1", "task 'w:0' is given twice");
  assert_refused("w=x@a:1", "'x@a:1' has no valid task index");
  assert_refused("w=-1@a:1", "no valid task index");
  assert_refused("w=@a:1", "no valid task index");
  assert_refused("w=2147483647@a:1,b:1", "'b:1' has no valid task index");
}

static void a_task_is_found_by_either_form_of_its_name(TR_UNUSED void **state) {
  TR_CLEANUP(tr_cluster_deinit) tr_cluster_t cluster = {0};
  assert_ok(tr_cluster_parse("w=a:1,7@b:1,c:1", &cluster));
  int32_t position;
  assert_ok(tr_cluster_find(&cluster, "w:7", &position));
  assert_int_equal(position, 1);
  assert_ok(tr_cluster_find(&cluster, "w-8", &position));
  assert_int_equal(position, 2);
  assert_fails(tr_cluster_find(&cluster, "w:1", &position), TR_INVALID_ARGUMENT, "no task 'w:1'");
}

static void what_the_writer_is_given_is_read_back(TR_UNUSED void **state) {
  TR_AUTO_CLUSTER_WRITER writer = {0};
  assert_ok(tr_cluster_writer_add(&writer, "worker", 5, "a:1"));
  assert_ok(tr_cluster_writer_add(&writer, "worker", 6, "grpc://b:1"));
  assert_ok(tr_cluster_writer_add(&writer, "worker", 0, "[fd00::1]:1"));
  assert_ok(tr_cluster_writer_add(&writer, "work", 0, "c:1"));
  assert_string_equal(writer.spec.data, "worker=5@a:1,b:1,0@[fd00::1]:1;work=c:1");
  assert_tasks(writer.spec.data, "work0 c:1; worker0 [fd00::1]:1; worker5 a:1; worker6 b:1; ");
}

static void a_name_or_an_address_cannot_add_tasks(TR_UNUSED void **state) {
  TR_AUTO_CLUSTER_WRITER writer = {0};
  assert_fails(tr_cluster_writer_add(&writer, "a=b:1;c", 0, "d:1"), TR_INVALID_ARGUMENT, "job name 'a=b:1;c'");
  assert_fails(tr_cluster_writer_add(&writer, "a", 0, "b:1,c:1"), TR_INVALID_ARGUMENT, "task a:0: address 'b:1,c:1'");
  assert_fails(tr_cluster_writer_add(&writer, "a", 0, "3@b:1"), TR_INVALID_ARGUMENT, "no valid host");
  assert_fails(tr_cluster_writer_add(&writer, "a", -1, "b:1"), TR_INVALID_ARGUMENT, "negative index");
  assert_int_equal(writer.spec.size, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_task_without_an_index_follows_the_one_before),
      leak_checked_test(bad_indexes_are_refused),
      leak_checked_test(a_task_is_found_by_either_form_of_its_name),
      leak_checked_test(what_the_writer_is_given_is_read_back),
      leak_checked_test(a_name_or_an_address_cannot_add_tasks),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
