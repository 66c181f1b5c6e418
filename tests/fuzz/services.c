// Targets for the services. Their calls go to the worker of a cluster that also has a ps.
#include "proto/eager.pb-c.h"
#include "proto/jobs.pb-c.h"
#include "proto/rendezvous.pb-c.h"
#include "tests/fuzz/graph_seeds.h"
#include "tests/fuzz/scenario.h"

#define TARGET(name, seed)                                                                 \
  static tr_status_t run_##name(tr_str_t input) { return fuzz_scenario_run(name, input); } \
  static const ProtobufCMessageDescriptor *type_of_##name(uint8_t variant) {               \
    return fuzz_scenario_call(name, variant)->type;                                        \
  }                                                                                        \
  const fuzz_target_t fuzz_##name = {#name, run_##name, seed, type_of_##name, .has_variants = true}

#define SERVICE_TARGET(name)                                                        \
  static void seed_##name(fuzz_seeds_t *seeds) { fuzz_scenario_seed(name, seeds); } \
  TARGET(name, seed_##name)

#define MASTER(method, type) "/tensorflow.MasterService/" method, &tensorflow__##type##_request__descriptor
#define WORKER(method, type) "/tensorflow.WorkerService/" method, &tensorflow__##type##_request__descriptor
#define EAGER(method, type) "/tensorflow.eager.EagerService/" method, &tensorflow__eager__##type##_request__descriptor
#define OWN(method, type) "/tryst.v1." method, &tryst__v1__##type##_request__descriptor

#define X "dtype: DT_INT32 int_val: 7"
#define Y "dtype: DT_INT32 tensor_shape { dim { size: 2 } } tensor_content: 'abcdefgh'"
#define OF_INT32 "{ key: 'T' value { type: DT_INT32 } }"
#define PS_DEVICE "/job:ps/replica:0/task:0/device:CPU:0"
#define WORKER_DEVICE "/job:worker/replica:0/task:0/device:CPU:0"
#define JOBS \
  "job { name: 'ps' tasks { key: 0 value: 'ps:1' } } job { name: 'worker' tasks { key: 0 value: 'worker:1' } }"
#define SERVER_DEF "server_def { cluster { " JOBS " } job_name: 'worker' }"

static const char fed_graph[] =
    "x = Placeholder() dtype=int32\n"
    "y = Placeholder() dtype=int32 shape=(2) @/job:ps\n"
    "sum = AddV2(x, y) @/job:ps\n"
    "negated = Neg(x)\n"
    "any = Placeholder() dtype=variant\n"
    "v = VariableV2() dtype=int32 shape=(2) @/job:ps\n"
    "set = Assign(v, sum)\n";

static const fuzz_call_t master_service[] = {
    {MASTER("CreateSession", create_session),
     "config { device_filters: '/job:ps' allow_soft_placement: true operation_timeout_in_ms: 90000 executor_policy: 1"
     " inter_op_parallelism_threads: 1 graph_options { rewrite_options { remapping: OFF } } }",
     fed_graph, .gives = "session_handle"},
    {MASTER("ExtendSession", extend_session), "", .graph = "more = Neg(sum, ^set) _class=loc:@v"},
    {MASTER("RunStep", run_step),
     .text =
         "feed { name: 'x' tensor { " X " } } feed { name: 'y:0' tensor { " Y " } } fetch: ['more', 'x'] target: 'set'"
         " feed { name: 'any' tensor { dtype: DT_VARIANT } } fetch: 'any'"
         " options { trace_level: FULL_TRACE timeout_in_ms: 90000 output_partition_graphs: true }"},
    {MASTER("MakeCallable", make_callable),
     .text = "options { feed: 'y' fetch: 'sum' tensor_connection { from_tensor: 'y:0' to_tensor: 'x:0' } }"},
    {MASTER("RunCallable", run_callable), .text = "feed { " Y " }"},
    {MASTER("ReleaseCallable", release_callable), .text = ""},
    {MASTER("PartialRunSetup", partial_run_setup), "feed: ['x', 'y:0'] fetch: ['sum', 'negated:0'] target: 'set'",
     .gives = "partial_run_handle"},
    {MASTER("RunStep", run_step), .text = "feed { name: 'x' tensor { " X " } } fetch: 'negated:0'"},
    {MASTER("ListDevices", list_devices), .text = ""},
    {MASTER("CloseSession", close_session), .text = ""},
    {MASTER("Reset", reset), .text = "container: ['', 'box'] device_filters: '/job:ps'"},
    {0},
};
SERVICE_TARGET(master_service);

// Whole graphs, placed on both tasks.
static const fuzz_call_t session[] = {
    {MASTER("CreateSession", create_session), "config { cluster_def { " JOBS " } }", "goal = NoOp()",
     .gives = "session_handle"},
    {MASTER("RunStep", run_step), "target: 'goal'", .may_fail = true},
    {MASTER("Reset", reset), .text = ""},
    {0},
};

// Adds a node that waits for the graph's last.
static void write_with_goal(const char *graph, tr_buf_t *out_text) {
  const char *last = (const char *)memrchr(graph, '\n', strlen(graph) - 1) + 1;
  tr_buf_printf(out_text, "%sgoal = NoOp(^%.*s)\n", graph, (int)strcspn(last, " "), last);
}

static void seed_sessions(fuzz_seeds_t *seeds) {
  for (const char *const *graph = fuzz_example_graphs; *graph; graph++) {
    TR_AUTO_BUF text = {0};
    write_with_goal(*graph, &text);
    fuzz_scenario_seed_graph(session, 0, text.data, seeds);
  }
}
TARGET(session, seed_sessions);

#define EDGE(name) \
  " tensor_name='" name "' send_device='" WORKER_DEVICE "' recv_device='" WORKER_DEVICE "' send_device_incarnation=1"
#define KEY(name) "'" WORKER_DEVICE ";0000000000000001;" WORKER_DEVICE ";" name ";0:0'"
#define IN_SESSION "session_handle: 's' create_worker_session_called: true "

static const fuzz_call_t worker_service[] = {
    {WORKER("CreateWorkerSession", create_worker_session),
     .text = "session_handle: 's' isolate_session_state: true master_task: '/job:ps/replica:0/task:0' "
             "master_incarnation: 1 " SERVER_DEF,
     .may_fail = true},
    {WORKER("RegisterGraph", register_graph), IN_SESSION "config_proto { executor_policy: 2 }",
     "fed = _Recv() tensor_type=int32 client_terminated=true" EDGE(
         "in") "\n"
               "negated = Neg(fed)\n"
               "fetch = _Send(negated) client_terminated=true" EDGE("out") "\n"
                                                                           "kept = _Send(negated)" EDGE("kept") "\n",
     .gives = "graph_handle"},
    {WORKER("Logging", logging), .text = "enable_rpc_logging: true clear: true fetch_step_id: 1"},
    {WORKER("RunGraph", run_graph), .text = IN_SESSION "send { name: " KEY("in") " tensor { " Y " } } recv_key: " KEY(
                                        "out") " exec_opts { record_timeline: true record_partition_graphs: true }"},
    {WORKER("RecvTensor", recv_tensor), "rendezvous_key: " KEY("kept"), .may_fail = true},
    {WORKER("CleanupGraph", cleanup_graph), .text = ""},
    {WORKER("DeregisterGraph", deregister_graph), .text = IN_SESSION},
    {WORKER("CleanupAll", cleanup_all), .text = "container: 'box'"},
    {WORKER("DeleteWorkerSession", delete_worker_session), .text = "session_handle: 's'"},
    {0},
};
SERVICE_TARGET(worker_service);

#define DEVICES                                    \
  " cluster_device_attributes { name: '" PS_DEVICE \
  "' device_type: 'CPU' } cluster_device_attributes { name: '" WORKER_DEVICE "' device_type: 'CPU' }"
#define HANDLE(id) "{ op_id: " #id " device: '" WORKER_DEVICE "' op_device: '" WORKER_DEVICE "' dtype: DT_INT32 }"
#define FUNCTION(name)                                                                    \
  "function_def { signature { name: '" name                                               \
  "' input_arg { name: 'x' type: DT_INT32 } output_arg { name: 'y' type: DT_INT32 } }"    \
  " node_def { name: 'n' op: 'Neg' input: 'x' device: '" WORKER_DEVICE "' attr " OF_INT32 \
  " } ret { key: 'y' value: 'n:y:0' } }"

static const fuzz_call_t eager_service[] = {
    {EAGER("CreateContext", create_context), .text = SERVER_DEF DEVICES " keep_alive_secs: 5"},
    {EAGER("Enqueue", enqueue),
     .text = "queue { send_tensor { op_id: 1 tensors { " Y " } device_name: '" WORKER_DEVICE "' } }"
             " queue { register_function { " FUNCTION("f") " } }"
                                                           " queue { register_function { " FUNCTION(
                                                               "part") " is_component_function: true } }"},
    {EAGER("Enqueue", enqueue),
     .text = "queue { operation { id: 2 name: 'AddV2' attrs " OF_INT32 " device: '" WORKER_DEVICE "'"
             " op_inputs { remote_handle " HANDLE(
                 1) " } op_inputs { tensor { " X " } } } }"
                    " queue { operation { id: -1 name: 'f' is_function: true op_inputs { remote_handle " HANDLE(
                        2) " } } }"
                           " queue { handle_to_decref " HANDLE(2) " } queue { sync_remote_executor_for_stream { } }"},
    {EAGER("RunComponentFunction", run_component_function),
     .text = "operation { id: 3 name: 'part' is_function: true is_component_function: true func_step_id: 4 device: "
             "'" WORKER_DEVICE "' op_inputs { remote_handle " HANDLE(1) " } } output_num: 1"},
    {EAGER("Enqueue", enqueue),
     "queue { cleanup_function { step_id: 4 } } queue { remove_function { function_name: 'f' } } queue { "
     "send_packed_handle {"
     " op_id: 5 handles { remote_handle " HANDLE(1) " } handles { local_handle { tensor { " X " } } } } }",
     .may_fail = true},
    {EAGER("UpdateContext", update_context), .text = SERVER_DEF DEVICES " context_view_id: 1"},
    {EAGER("WaitQueueDone", wait_queue_done), "", .may_fail = true},
    {EAGER("CloseContext", close_context), .text = "context_view_id: 0xffffffffffffffff"},
    {0},
};
SERVICE_TARGET(eager_service);

static const fuzz_call_t jobs_service[] = {
    {OWN("Jobs/Upload", upload), .text = "file: 'variables/variables.index' data: 'abc'", .gives = "upload_id"},
    {OWN("Jobs/Upload", upload), .text = "file: 'variables/variables.index' offset: 3 data: 'def'"},
    {OWN("Jobs/Upload", upload), .text = "discard: true"},
    {OWN("Jobs/Submit", submit_job),
     "spec { name: 'job' model { filename_tensor: 'any' restore_op: 'v' checkpoint: 'model' } feed { name: 'x' "
     "literal: '3' } feed { name: 'y' tensor { " Y " } } init: 'set' step: 'set' steps: 3"
     " report: 'minus' fetch: 'v' output { key: 'minus' value: 'negated:0' } timeout_seconds: 9 retries: 1"
     " checkpoint { folder: '/proc/self/cwd/job' every: 2 keep: 1 } config { } }",
     fed_graph, .gives = "id"},
    {OWN("Jobs/Watch", watch_job), "", .may_fail = true},
    {OWN("Jobs/Get", get_job), .text = "with_tensors: true with_history: true"},
    {OWN("Jobs/List", list_jobs), .text = "page_size: 1 page_token: '9' with_history: true"},
    {OWN("Jobs/Cancel", cancel_job), "", .may_fail = true},
    {OWN("Jobs/Delete", delete_job), "", .may_fail = true},
    {0},
};
SERVICE_TARGET(jobs_service);

static const fuzz_call_t rendezvous_service[] = {
    {OWN("Rendezvous/Send", send), .text = "name: 'a' tensor { " Y " }"},
    {OWN("Rendezvous/Receive", receive), .text = "name: 'a' dtype: DT_INT32"},
    {MASTER("Reset", reset), .text = ""},
    {0},
};
SERVICE_TARGET(rendezvous_service);
