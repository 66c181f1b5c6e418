// Every process here listens on loopback only. Those that are given a wildcard address get a port that is taken.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rpc/grpc/authority.h"
#include "tests/cli/checks.h"

enum { DAY = 24 * 3600 };
#define YEAR_2001 ((time_t)978307200)
#define YEAR_2100 ((time_t)4102444800)

#define FILE_IN(folder, name) test_format("%s/%s", folder, name)
#define TLS_FILES(certificate, key, authority) "--tls-cert", certificate, "--tls-key", key, "--tls-ca", authority
#define TLS(folder, name) \
  TLS_FILES(test_format("%s/%s.pem", folder, name), test_format("%s/%s.key", folder, name), FILE_IN(folder, "ca.pem"))
#define COUNT_ON(target)                                                                                        \
  "run", COUNTER, "--target", target, "--feed", "amount=3", "--init", "init", "--step", "step", "--steps", "7", \
      "--fetch", "read"
#define WORKER_AT(address) "worker", "--cluster", test_format("worker=%s", address), "--task", "worker:0"

static const char *new_folder(void) {
  const char *folder = test_scratch_path("XXXXXX");
  assert_non_null(mkdtemp((char *)folder));
  return folder;
}

static const char *make_certificates(const char *spec) {
  const char *folder = FILE_IN(new_folder(), "certs");
  assert_int_equal(test_run("certs", "--cluster", spec, "--out", folder).status, 0);
  return folder;
}

static const char *start_with_tls(test_cluster_t *cluster) {
  static const char *const names[] = {"ps-0", "ps-1", "worker-0", "worker-1"};
  const char *certs = make_certificates(cluster->spec);
  for (int task = 0; task < TEST_TASK_COUNT; task++) {
    test_cluster_start_task(cluster, task, (const char *[]){TLS(certs, names[task]), NULL});
  }
  return certs;
}

static const char *with_host(const char *host, const char *address) {
  return test_format("%s%s", host, strrchr(address, ':'));
}

static void a_cluster_with_tls_serves_its_clients_directly_and_through_a_master(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  const char *certs = start_with_tls(&cluster);
  assert_prints(test_run(COUNT_ON(cluster.addresses[TEST_WORKER_0]), TLS(certs, "client")), "read = 42\n");
  test_process_t *master =
      test_spawn("master", "--cluster", cluster.spec, "--listen", "127.0.0.1:0", TLS(certs, "master"));
  const char *target = test_process_read_line(master);
  assert_prints(test_run(COUNT_ON(target), TLS(certs, "client")), "read = 42\n");
  assert_mistake(test_run(COUNT_ON(target)), "failed to connect");
  test_process_signal(master, SIGTERM);
  assert_int_equal(test_process_wait(master).status, 0);
}

static void a_client_of_another_ca_gets_nothing(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  const char *certs = start_with_tls(&cluster);
  const char *other = make_certificates(cluster.spec);
  const char *target = cluster.addresses[TEST_WORKER_0];
  assert_mistake(test_run(COUNT_ON(target), TLS(other, "client")), "failed to connect");

  // This client trusts both, so it is the server that refuses.
  const char *both = FILE_IN(other, "both.pem");
  FILE *output = fopen(both, "we");
  assert_non_null(output);
  for (int i = 0; i < 2; i++) {
    FILE *input = fopen(FILE_IN(i ? certs : other, "ca.pem"), "re");
    assert_non_null(input);
    for (int byte; (byte = fgetc(input)) != EOF;) fputc(byte, output);
    fclose(input);
  }
  fclose(output);
  assert_mistake(
      test_run(COUNT_ON(target), TLS_FILES(FILE_IN(other, "client.pem"), FILE_IN(other, "client.key"), both)),
      "--target");
  assert_prints(test_run(COUNT_ON(target), TLS_FILES(FILE_IN(certs, "client.pem"), FILE_IN(certs, "client.key"), both)),
                "read = 42\n");
}

static void a_client_verifies_the_name_that_it_dials(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  const char *certs = start_with_tls(&cluster);
  const char *target = with_host("localhost", cluster.addresses[TEST_WORKER_0]);
  assert_mistake(test_run(COUNT_ON(target), TLS(certs, "client")), "failed to connect");
  const char *master = test_process_read_line(
      test_spawn("master", "--cluster", cluster.spec, "--listen", "127.0.0.1:0", TLS(certs, "master")));
  assert_prints(test_run(COUNT_ON(with_host("localhost", master)), TLS(certs, "client")), "read = 42\n");
}

static void a_gateway_lets_plaintext_clients_in_and_a_plain_master_does_not(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  const char *certs = start_with_tls(&cluster);
  assert_counts_on(test_process_read_line(test_spawn("master", "--cluster", cluster.spec, "--listen", "127.0.0.1:0",
                                                     "--plaintext-clients", TLS(certs, "client"))));
  const char *plain =
      test_process_read_line(test_spawn("master", "--cluster", cluster.spec, "--listen", "127.0.0.1:0"));
  assert_mistake(test_run(COUNT_ON(plain), "--timeout", "1s"), "--timeout 1s has passed");  // No task ever answers.
}

static void local_passes_tls_to_its_tasks(TR_UNUSED void **state) {
  const char *certs = make_certificates("worker=127.0.0.1:1");
  test_process_t *local = test_spawn("local", "--ps", "2", TLS(certs, "master"));
  const char *target = test_process_read_line(local);
  assert_prints(test_run(COUNT_ON(target), TLS(certs, "client")), "read = 42\n");
  assert_mistake(test_run(COUNT_ON(target)), "failed to connect");
  test_process_signal(local, SIGTERM);
  assert_int_equal(test_process_wait(local).status, 0);
}

static void bad_and_mismatched_certificates_are_explained(TR_UNUSED void **state) {
  const char *address = test_free_address();
  const char *certs = make_certificates("ps=127.0.0.2:1;worker=127.0.0.1:2");
  const char *other = make_certificates("worker=127.0.0.1:1");
  const char *certificate = FILE_IN(certs, "worker-0.pem");
  const char *key = FILE_IN(certs, "worker-0.key");
  const char *ca = FILE_IN(certs, "ca.pem");
  static const char damaged[] = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
  const char *const cases[][4] = {
      {FILE_IN(certs, "absent.pem"), key, ca, "absent.pem': No such file"},
      {key, key, ca, "worker-0.key' holds no certificate"},
      {test_write_file("damaged.pem", damaged, strlen(damaged)), key, ca, "damaged.pem' holds a damaged certificate"},
      {certificate, ca, ca, "ca.pem' holds no private key"},
      {certificate, key, certs, "Is a directory"},
      {certificate, FILE_IN(certs, "ps-0.key"), ca, "ps-0.key' does not belong to the certificate"},
      {certificate, key, FILE_IN(other, "ca.pem"), "worker-0.pem' is not trusted by the CA"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
    assert_mistake(test_run(WORKER_AT(address), TLS_FILES(cases[i][0], cases[i][1], cases[i][2])), cases[i][3]);
  }
  assert_mistake(test_run(WORKER_AT(address), TLS(certs, "ps-0")), "is for 127.0.0.2, not for 127.0.0.1");
  assert_mistake(test_run(WORKER_AT(address), TLS(certs, "client")), "is not meant for a TLS server");
  assert_mistake(test_run(WORKER_AT(address), "--tls-cert", certificate, "--tls-ca", ca), "--tls-key is missing");
  assert_mistake(test_run(WORKER_AT(address), TLS(certs, "worker-0"), "--insecure"), "--insecure contradicts");
  assert_mistake(test_run("run", COUNTER, "--fetch", "read", TLS(certs, "client")), "--target");
}

static test_outcome_t start_with_dates(time_t ca_until, time_t from, time_t until) {
  const char *certs = new_folder();
  tr_authority_t *authority;
  assert_ok(tr_authority_create(&(tr_certificate_t){FILE_IN(certs, "ca"), "CA", NULL, 0, ca_until}, &authority));
  const char *hosts[] = {"127.0.0.1", NULL};
  assert_ok(tr_authority_issue(authority, &(tr_certificate_t){FILE_IN(certs, "task"), "task", hosts, from, until}));
  tr_authority_destroy(authority);
  return test_run(WORKER_AT(test_free_address()), TLS(certs, "task"));
}

static void certificates_out_of_date_are_explained(TR_UNUSED void **state) {
  assert_mistake(start_with_dates(YEAR_2100, 0, YEAR_2001), "task.pem' expired on 2001-01-01 00:00:00 UTC");
  assert_mistake(start_with_dates(YEAR_2100, YEAR_2100 - DAY, YEAR_2100), "task.pem' is not valid before 2099-12-31");
  assert_mistake(start_with_dates(YEAR_2001, 0, YEAR_2100), "ca.pem' expired on 2001-01-01");
}

static void certs_keeps_keys_private_and_overwrites_nothing(TR_UNUSED void **state) {
  const char *certs = make_certificates("worker=[::1]:1");
  struct stat info;
  assert_int_equal(stat(FILE_IN(certs, "worker-0.key"), &info), 0);
  assert_int_equal(info.st_mode & 0077, 0);
  assert_mistake(test_run(WORKER_AT(test_free_address()), TLS(certs, "worker-0")), "is for ::1, not");
  assert_mistake(test_run("certs", "--cluster", "ps=127.0.0.1:1", "--out", certs), "ca.pem': File exists");
  assert_mistake(test_run("certs", "--cluster", "ps=127.0.0.1:1", "--out", certs, "--master-host", "localhost:1"),
                 "--master-host");
}

// As the port is taken, a process that gets as far as binding says so instead.
static void listening_beyond_loopback_needs_tls_or_insecure(TR_UNUSED void **state) {
  const char *taken = test_free_address();
  test_process_read_line(test_spawn(WORKER_AT(taken)));
  const char *everywhere = with_host("0.0.0.0", taken);
  const char *spec = test_format("worker=%s", taken);
  const char *certs = make_certificates(spec);
  test_outcome_t refusal = test_run(WORKER_AT(everywhere));
  assert_mistake(refusal, "--tls-cert");
  assert_mistake(refusal, "--insecure");
  assert_mistake(test_run(WORKER_AT(taken), "--listen", with_host("[::]", taken)), "refusing to listen");
  assert_mistake(test_run("master", "--cluster", spec, "--listen", everywhere), "refusing to listen");
  assert_mistake(test_run("local", "--listen", everywhere), "refusing to listen");
  assert_mistake(
      test_run("master", "--cluster", spec, "--listen", everywhere, "--plaintext-clients", TLS(certs, "master")),
      "--plaintext-clients needs a loopback address");
  assert_mistake(test_run("master", "--cluster", spec, "--listen", taken, "--plaintext-clients"),
                 "--tls-cert is missing");
  assert_mistake(test_run(WORKER_AT(taken), "--listen", everywhere, "--insecure"), "cannot listen");
  assert_mistake(test_run(WORKER_AT(taken), "--listen", everywhere, TLS(certs, "worker-0")), "cannot listen");
}

static test_outcome_t use_file(const char *target, const char *flag, const char *node, const char *path) {
  static const char graph[] =
      "node { name: 'path' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } } }"
      "node { name: 'text' op: 'Const' attr { key: 'dtype' value { type: DT_STRING } }"
      "       attr { key: 'value' value { tensor { dtype: DT_STRING tensor_shape {} string_val: 'hello' } } } }"
      "node { name: 'write' op: 'WriteFile' input: 'path' input: 'text' }"
      "node { name: 'read' op: 'ReadFile' input: 'path' }"
      "node { name: 'match' op: 'MatchingFiles' input: 'path' }";
  return test_run("run", test_write_file("files.pbtxt", graph, strlen(graph)), "--target", target, "--feed",
                  test_format("path=%s", path), flag, node);
}

static void check_confinement(bool is_local) {
  const char *first = new_folder();
  const char *second = new_folder();
  const char *outside = test_format("%s-sibling", first);
  const char *kept = FILE_IN(outside, "kept");
  const char *unconfined = test_process_read_line(test_spawn(WORKER_AT(test_free_address())));
  assert_prints(use_file(unconfined, "--step", "write", kept), "");
  assert_int_equal(symlink(outside, FILE_IN(first, "to-folder")), 0);
  assert_int_equal(symlink(kept, FILE_IN(first, "to-file")), 0);
  assert_int_equal(symlink(FILE_IN(outside, "new"), FILE_IN(first, "dangling")), 0);

  test_process_t *server =
      is_local ? test_spawn("local", "--ps", "0", "--workers", "1", "--allow-path", first, "--allow-path", second)
               : test_spawn(WORKER_AT(test_free_address()), "--allow-path", first, "--allow-path", second);
  const char *target = test_process_read_line(server);
  for (int i = 0; i < 2; i++) {
    const char *path = FILE_IN(i ? second : first, "deep/file");
    assert_prints(use_file(target, "--step", "write", path), "");
    assert_prints(use_file(target, "--fetch", "read", path), "read = \"hello\"\n");
  }
  const char *climb = test_format("..%s", strrchr(outside, '/'));
  const char *const refused[] = {kept,
                                 FILE_IN(outside, "new"),
                                 FILE_IN(first, "to-file"),
                                 FILE_IN(first, "to-folder/new"),
                                 FILE_IN(first, "dangling"),
                                 test_format("%s/%s/kept", first, climb),
                                 test_format("%s/absent/../%s/new", first, climb)};
  for (size_t i = 0; i < TR_COUNT_OF(refused); i++) {
    assert_mistake(use_file(target, "--fetch", "read", refused[i]), "outside the folders");
    assert_mistake(use_file(target, "--step", "write", refused[i]), "outside the folders");
  }
  assert_int_equal(access(FILE_IN(outside, "new"), F_OK), -1);
  assert_prints(use_file(target, "--fetch", "match", FILE_IN(outside, "*")), "match = []\n");
  assert_non_null(strstr(use_file(unconfined, "--fetch", "match", FILE_IN(outside, "*")).output, kept));
  test_process_signal(server, SIGTERM);
  assert_int_equal(test_process_wait(server).status, 0);
}

static void allow_path_confines_a_worker(TR_UNUSED void **state) { check_confinement(false); }
static void allow_path_confines_the_tasks_of_local(TR_UNUSED void **state) { check_confinement(true); }

static void allow_path_must_name_a_folder(TR_UNUSED void **state) {
  const char *address = test_free_address();
  assert_mistake(test_run(WORKER_AT(address), "--allow-path", test_scratch_path("absent")), "absent': No such file");
  assert_mistake(test_run(WORKER_AT(address), "--allow-path", COUNTER), "is not a folder");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(a_cluster_with_tls_serves_its_clients_directly_and_through_a_master),
      process_test(a_client_of_another_ca_gets_nothing),
      process_test(a_client_verifies_the_name_that_it_dials),
      process_test(a_gateway_lets_plaintext_clients_in_and_a_plain_master_does_not),
      process_test(local_passes_tls_to_its_tasks),
      process_test(bad_and_mismatched_certificates_are_explained),
      process_test(certificates_out_of_date_are_explained),
      process_test(certs_keeps_keys_private_and_overwrites_nothing),
      process_test(listening_beyond_loopback_needs_tls_or_insecure),
      process_test(allow_path_confines_a_worker),
      process_test(allow_path_confines_the_tasks_of_local),
      process_test(allow_path_must_name_a_folder),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
