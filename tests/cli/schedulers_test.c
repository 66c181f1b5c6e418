// What TF_CONFIG and Slurm's variables mean. tests/deploy starts real clusters from them.
#include <stdlib.h>

#include "cli/membership.h"
#include "tests/support/support.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define CONFIG(json) LIST("TF_CONFIG=" json)
#define STEP(nodes, counts, ...) LIST("SLURM_STEP_NODELIST=" nodes, "SLURM_STEP_TASKS_PER_NODE=" counts, __VA_ARGS__)

static const tr_flag_t task_flags[] = {{"task", "JOB:INDEX", "", 0}, {0}};

// Gives "SPEC TASK LISTEN". For short, single quotes in the environment stand for double ones.
static tr_status_t describe(const char *const *environment, const char *const *options, bool is_task, tr_buf_t *out) {
  TR_AUTO_ARENA arena = {0};
  for (; *environment; environment++) {
    char *setting = tr_arena_strdup(&arena, tr_str(*environment));
    for (char *quote; (quote = strchr(setting, '\''));) *quote = '"';
    putenv(setting);
  }
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_AUTO_MEMBERSHIP membership = {0};
  assert_ok(tr_arguments_from_options(TR_FLAG_TABLES(tr_cluster_flags, task_flags), options, &arguments));
  tr_status_t status = tr_membership_from_flags(&arguments, is_task, &membership);
  clearenv();
  TR_TRY(status);
  tr_buf_printf(out, "%s", membership.spec);
  if (is_task) tr_buf_printf(out, " %s %s", membership.task, membership.listen);
  return TR_OK;
}

static void assert_gives(const char *const *environment, const char *const *options, const char *expected) {
  TR_AUTO_BUF description = {0};
  assert_ok(describe(environment, options, strchr(expected, ' '), &description));
  assert_string_equal(description.data, expected);
}

static void assert_refused(const char *const *environment, const char *const *options, const char *reason) {
  TR_AUTO_BUF description = {0};
  assert_fails(describe(environment, options, true, &description), TR_INVALID_ARGUMENT, reason);
}

static void tf_config_gives_the_cluster_and_the_task(TR_UNUSED void **state) {
  const char *const *kubeflow = CONFIG(
      "{'cluster':{'chief':['c.ns.svc:2222'],'ps':['p.ns.svc:2222'],'worker':['a:1','10.0.0.2:1']},"
      "'task':{'type':'chief','index':0},'environment':'cloud'}");
  assert_gives(kubeflow, NULL, "chief=c.ns.svc:2222;ps=p.ns.svc:2222;worker=a:1,10.0.0.2:1 chief:0 [::]:2222");
  assert_gives(kubeflow, LIST("task=worker:1"),
               "chief=c.ns.svc:2222;ps=p.ns.svc:2222;worker=a:1,10.0.0.2:1 worker:1 10.0.0.2:1");
  assert_gives(kubeflow, LIST("cluster=ps=p:1", "task=ps:0"), "ps=p:1 ps:0 p:1");
  assert_gives(
      CONFIG("{'cluster':{'ps':null,'worker':{'7':'[::1]:1','2':'b:1'}},'task':{'type':'worker','index':'7'}}"), NULL,
      "worker=7@[::1]:1,2@b:1 worker:7 [::1]:1");
  assert_gives(CONFIG("{'cluster':{'ps':['p:1']},'task':{'type':'evaluator','index':0}}"), NULL, "ps=p:1");
  assert_gives(CONFIG("\xef\xbb\xbf{'cluster':\r\n{'ps':['p:1']}}\r\n"), NULL, "ps=p:1");
}

static void kubeflows_sparse_cluster_is_read(TR_UNUSED void **state) {
  assert_gives(CONFIG("{'sparseCluster':{'worker':{'3':'w:1'},'ps':['p:1','q:1']},'task':{'type':'worker','index':3}}"),
               NULL, "worker=3@w:1;ps=p:1,q:1 worker:3 [::]:1");
  assert_gives(CONFIG("{'sparseCluster':{'worker':{},'ps':['q:1']},'task':{'type':'ps','index':1}}"), NULL,
               "ps=1@q:1 ps:1 [::]:1");
}

static void an_evaluator_is_alone_unless_the_cluster_lists_it(TR_UNUSED void **state) {
  assert_gives(CONFIG("{'cluster':{'ps':['p:1']},'task':{'type':'evaluator','index':0}}"), NULL,
               "evaluator=localhost:2222 evaluator:0 localhost:2222");
  assert_gives(CONFIG("{'cluster':{'evaluator':['e:1'],'ps':['p:1']},'task':{'type':'evaluator','index':0}}"), NULL,
               "evaluator=e:1;ps=p:1 evaluator:0 [::]:1");
}

static void a_bad_tf_config_is_explained(TR_UNUSED void **state) {
  static const char *const cases[][2] = {
      {"TF_CONFIG=", "--cluster SPEC is required"},
      {"TF_CONFIG={}", "--cluster SPEC is required"},
      {"TF_CONFIG={\n'cluster': {ps", "TF_CONFIG: line 2, column 14: "},
      {"TF_CONFIG=[]", "TF_CONFIG: it has no \"cluster\""},
      {"TF_CONFIG={'cluster':{}}", "TF_CONFIG: the cluster has no tasks"},
      {"TF_CONFIG={'cluster':{'ps':['p:1'],'ps':['q:1']}}", "duplicate object key"},
      {"TF_CONFIG={'cluster':{'ps':'p:1'}}", "job 'ps' is neither"},
      {"TF_CONFIG={'cluster':{'ps':[1]}}", "task ps:0 is not a string"},
      {"TF_CONFIG={'cluster':{'ps':['p']}}", "task ps:0: address 'p' is not HOST:PORT"},
      {"TF_CONFIG={'cluster':{'ps':{'one':'p:1'}}}", "'one' for a task's index"},
      {"TF_CONFIG={'cluster':{'ps':{'1':'p:1','01':'q:1'}}}", "task 'ps:1' is given twice"},
      {"TF_CONFIG={'cluster':{'ps':['p:1']}}", "--task JOB:INDEX is required, since TF_CONFIG names no task"},
      {"TF_CONFIG={'cluster':{'ps':['p:1']},'task':{'index':0}}", "\"type\""},
      {"TF_CONFIG={'cluster':{'ps':['p:1']},'task':{'type':'ps','index':4294967296}}", "\"index\""},
      {"TF_CONFIG={'cluster':{'ps':['p:1']},'task':{'type':'ps','index':1}}",
       "TF_CONFIG: the cluster has no task 'ps:1'"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) assert_refused(LIST(cases[i][0]), NULL, cases[i][1]);
}

static void slurms_tasks_are_dealt_out_node_by_node(TR_UNUSED void **state) {
  assert_gives(STEP("n[09-10,7],login", "2(x2),1,1", "SLURM_PROCID=3"), LIST("slurm-jobs=chief=1,ps=2,worker"),
               "chief=n09:8888;ps=n09:8889,n10:8888;worker=n10:8889,n7:8888,login:8888 worker:0 [::]:8889");
  assert_gives(STEP("r[1-2]n[1,3]-ib", "1(x4)", "SLURM_PROCID=0"), LIST("slurm-port=7"),
               "worker=r1n1-ib:7,r1n3-ib:7,r2n1-ib:7,r2n3-ib:7 worker:0 [::]:7");
  // In a cyclic distribution, rank 1 is the first task of the second node.
  assert_gives(STEP("a,b", "2(x2)", "SLURM_PROCID=1", "SLURM_NODEID=1", "SLURM_LOCALID=0"), LIST("slurm-port=1"),
               "worker=a:1,a:2,b:1,b:2 worker:2 [::]:1");
  assert_gives(LIST("SLURM_JOB_NODELIST=a", "SLURM_TASKS_PER_NODE=2", "TF_CONFIG=junk"), LIST("slurm-jobs=ps=1,w=1"),
               "ps=a:8888;w=a:8889");
}

#define JOB "SLURM_JOB_NODELIST=n[1-2]", "SLURM_TASKS_PER_NODE=2,1", "SLURM_PROCID=0"

static void a_step_of_another_job_is_ignored(TR_UNUSED void **state) {
  const char *const *stale[] = {STEP("n9", "1", JOB), STEP("n[1,9]", "2,1", JOB), STEP("n1", "1", JOB),
                                STEP("n[1-2]", "4(x2)", JOB)};
  for (size_t i = 0; i < TR_COUNT_OF(stale); i++) assert_gives(stale[i], LIST("slurm-port=1"), "worker=n1:1,n1:2,n2:1");
  assert_gives(STEP("n1", "4", "SLURM_JOB_NODELIST=n1", "SLURM_TASKS_PER_NODE=1", "SLURM_PROCID=0"), NULL,
               "worker=n1:8888 worker:0 [::]:8888");

  // A step on a part of its own job counts, also with srun --preserve-env.
  assert_gives(STEP("n2", "1", "SLURM_JOB_NODELIST=n[1-2]", "SLURM_TASKS_PER_NODE=1"), NULL, "worker=n2:8888");
  assert_gives(STEP("n2", "1", JOB), NULL, "worker=n2:8888 worker:0 [::]:8888");
}

static void a_ps_of_a_tfjob_with_dynamic_workers_knows_only_itself(TR_UNUSED void **state) {
  assert_gives(CONFIG("{'cluster':{'worker':{},'ps':['p:1']},'task':{'type':'ps','index':2}}"), NULL,
               "ps=2@p:1 ps:2 [::]:1");
}

static void a_bad_slurm_environment_is_explained(TR_UNUSED void **state) {
  const char *rank = "SLURM_PROCID=0";
  assert_refused(STEP("n[1-2", "1", rank), NULL, "SLURM_STEP_NODELIST: a '[' is not closed");
  assert_refused(STEP("n[2-1]", "1", rank), NULL, "'2-1' is not a range");
  assert_refused(STEP("n[]", "1", rank), NULL, "'' is not a range");
  assert_refused(STEP("n[0-999999999]", "1", rank), NULL, "more than 65536 nodes");
  assert_refused(STEP("a,b", "1", rank), NULL, "SLURM_STEP_TASKS_PER_NODE: it is for only 1 of the 2 nodes");
  assert_refused(STEP("a", "1(x999999999)", rank), NULL, "more than the 1 nodes");
  assert_refused(STEP("a", "999999999", rank), NULL, "more than 65536 tasks");
  assert_refused(STEP("a", "1(2)", rank), NULL, "'1(2)' is not of the form");
  assert_refused(LIST("SLURM_STEP_NODELIST=a"), NULL, "SLURM_STEP_TASKS_PER_NODE: it is not set");
  assert_refused(STEP("a", "2", "SLURM_PROCID=2"), NULL, "SLURM_PROCID: '2' is not a number below 2");
  assert_refused(STEP("a", "2", rank), LIST("slurm-jobs=ps=2,worker"), "needs more than Slurm's 2 tasks");
  assert_refused(STEP("a", "2", rank), LIST("slurm-jobs=ps=1"), "room for only 1 of Slurm's 2 tasks");
  assert_refused(STEP("a", "2", rank), LIST("slurm-jobs=ps,worker=1"), "'ps' is not JOB=COUNT");
  assert_refused(STEP("a", "2", rank), LIST("slurm-port=65535"), "'a:65536' has no valid port");
  assert_refused(LIST(rank), LIST("slurm-jobs=ps"), "this is not a Slurm job");
}

int main(void) {
  clearenv();
  const struct CMUnitTest tests[] = {
      leak_checked_test(tf_config_gives_the_cluster_and_the_task),
      leak_checked_test(kubeflows_sparse_cluster_is_read),
      leak_checked_test(an_evaluator_is_alone_unless_the_cluster_lists_it),
      leak_checked_test(a_bad_tf_config_is_explained),
      leak_checked_test(slurms_tasks_are_dealt_out_node_by_node),
      leak_checked_test(a_step_of_another_job_is_ignored),
      leak_checked_test(a_ps_of_a_tfjob_with_dynamic_workers_knows_only_itself),
      leak_checked_test(a_bad_slurm_environment_is_explained),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
