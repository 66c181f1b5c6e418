#include "worker/requests.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "proto/link.pb-c.h"
#include "worker/packets.h"

struct tr_task_requests {
  const tr_worker_env_t *env;
  tr_session_table_t *sessions;
  tr_partition_table_t *partitions;
};

typedef struct {
  tr_work_t work;
  const tr_task_requests_t *requests;
  tr_peer_t *master;
  tr_packet_t packet;
} request_t;

// Makes the session that `message` describes. Even if this fails, it may give a reference for the caller to release.
static tr_status_t create_session(const tr_task_requests_t *requests, const Tryst__V1__RegisterPartition *message,
                                  tr_worker_session_t **out_session) {
  const char *own_name = requests->env->options.task->name;
  if (message->expects_session) return tr_worker_session_missing(requests->env);
  const Tensorflow__ConfigProto *config = message->config;
  TR_REQUIRE(config, "the request is incomplete");
  TR_AUTO_WORKER_SESSION *eager_session =
      message->resources_of ? tr_session_table_find(requests->sessions, message->resources_of) : NULL;
  if (message->resources_of && !eager_session) {
    return tr_error(TR_ABORTED, "%s has no such eager context: it was closed or has expired, or the task has restarted",
                    own_name);
  }
  tr_worker_session_spec_t spec = {.cluster = message->cluster,
                                   .position = message->task,
                                   .config = config,
                                   .is_isolated = config->isolate_session_state && !eager_session,
                                   .resources = eager_session ? eager_session->resources : NULL};
  TR_TRY(tr_worker_session_create(requests->sessions, &spec, out_session));
  const tr_task_t *task = tr_worker_session_task(*out_session);
  if (!config->cluster_def && strcmp(task->name, own_name) != 0)
    return tr_error(TR_FAILED_PRECONDITION, "the process at %s was started as %s", task->address, own_name);
  const Tensorflow__SessionMetadata *metadata = config->experimental ? config->experimental->session_metadata : NULL;
  char name[TR_OWNER_NAME_SIZE];
  snprintf(name, sizeof name, metadata && *metadata->name ? "%016" PRIx64 " (%.64s)" : "%016" PRIx64 "%s",
           message->session, metadata ? metadata->name : "");
  if (spec.is_isolated) tr_worker_session_set_owner(*out_session, message->session, message->job, name);
  return TR_OK;
}

// The first partition opens the session. If two requests race to do that, both use the session that is added first.
static tr_status_t register_partition(const request_t *request, const Tryst__V1__RegisterPartition *message,
                                      tr_arena_t *arena) {
  const tr_task_requests_t *requests = request->requests;
  TR_AUTO_WORKER_SESSION *session = tr_session_table_find(requests->sessions, message->session);
  if (!session) {
    TR_AUTO_WORKER_SESSION *created = NULL;
    TR_TRY(create_session(requests, message, &created));
    tr_worker_session_set_link(created, request->master);  // Without a link it would count as an eager context's.
    session = tr_session_table_add(requests->sessions, message->session, created);
  }
  tr_worker_session_set_link(session, request->master);
  TR_TRY(tr_sent_constants_resolve(tr_worker_session_constants(session), requests->env->options.device->constants,
                                   message));
  return tr_partition_table_register(
      requests->partitions, session,
      &(tr_partition_spec_t){.id = message->partition, .def = message->graph, .arena = arena});
}

static void claim_sessions(const request_t *request, const Tryst__V1__ClaimSessions *message) {
  for (size_t i = 0; i < message->n_session; i++) {
    TR_AUTO_WORKER_SESSION *session = tr_session_table_find(request->requests->sessions, message->session[i]);
    if (session) tr_worker_session_set_link(session, request->master);
  }
}

static tr_status_t serve(request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__TaskRequest *message;
  TR_TRY(tr_message_unpack(&tryst__v1__task_request__descriptor, tr_packet_bytes(&request->packet), &arena, &message));
  tr_packet_deinit(&request->packet);
  const tr_task_requests_t *requests = request->requests;
  switch (message->request_case) {
    case TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION:
      return register_partition(request, message->register_partition, &arena);
    case TRYST__V1__TASK_REQUEST__REQUEST_RELEASE_PARTITION:
      tr_partition_table_release(requests->partitions, message->release_partition);
      break;
    case TRYST__V1__TASK_REQUEST__REQUEST_CLOSE_SESSION:
      tr_worker_session_close(tr_session_table_find(requests->sessions, message->close_session));
      break;
    case TRYST__V1__TASK_REQUEST__REQUEST_CLEAR_CONTAINERS:
      tr_worker_env_reset(requests->env, message->clear_containers->container, message->clear_containers->n_container);
      break;
    case TRYST__V1__TASK_REQUEST__REQUEST_CLAIM_SESSIONS: claim_sessions(request, message->claim_sessions); break;
    default: break;
  }
  return TR_OK;
}

// Consumes `status`.
static void reply(const tr_worker_env_t *env, tr_peer_t *master, uint64_t id, tr_status_t status) {
  tr_packet_t packet = {.kind = TR_PACKET_REPLY,
                        .id = id,
                        .fields = TR_MAKE_FIELDS(reply, .incarnation = env->incarnation,
                                                 .memory_limit = tr_memory_limit(env->options.device->memory))};
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  tr_peer_notify(master, &packet);
}

static void run_request(tr_work_t *work) {
  request_t *request = TR_CONTAINER_OF(work, request_t, work);
  const tr_worker_env_t *env = request->requests->env;
  uint64_t id = request->packet.id;
  reply(env, request->master, id, serve(request));
  tr_packet_deinit(&request->packet);
  tr_peer_release(request->master);
  tr_free(request);
  tr_activity_end(env->activity);
}

static void receive_request(void *context, tr_peer_t *master, tr_packet_t *packet) {
  const tr_task_requests_t *requests = context;
  request_t *request = TR_NEW(request_t);
  tr_status_t status = request ? tr_status_clone(packet->failure) : tr_out_of_memory();
  if (!status) status = tr_activity_begin(requests->env->activity);
  if (status) {
    tr_free(request);
    reply(requests->env, master, packet->id, status);
    return;
  }
  *request = (request_t){
      .work.run = run_request, .requests = requests, .master = tr_peer_retain(master), .packet.id = packet->id};
  tr_tensor_move(&packet->payload, &request->packet.payload);
  tr_streams_submit(requests->env->options.device->env->blocking_streams, &request->work);
}

tr_status_t tr_task_requests_create(const tr_worker_env_t *env, tr_session_table_t *sessions,
                                    tr_partition_table_t *partitions, tr_task_requests_t **out_requests) {
  static const tr_packet_handler_t handlers[] = {{TR_PACKET_REQUEST, .receive = receive_request}, {0}};
  tr_task_requests_t *requests = *out_requests = tr_alloc(sizeof *requests);
  if (!requests) return tr_out_of_memory();
  *requests = (tr_task_requests_t){env, sessions, partitions};
  tr_dispatcher_add(tr_links_dispatcher(env->options.links), (tr_receiver_t){requests, handlers, NULL});
  return TR_OK;
}

void tr_task_requests_destroy(tr_task_requests_t *requests) { tr_free(requests); }
