#include "tests/worker/fixture.h"

#include "kernels/registry.h"
#include "tests/support/fake_clock.h"
#include "tests/support/graphs.h"

void fixture_init(fixture_t *f) {
  *f = (fixture_t){0};
  test_track_allocations(NULL);
  test_clock_install();
  assert_ok(tr_env_init(&f->env));
  assert_ok(tr_cluster_parse(CLUSTER_SPEC, &f->cluster));
  assert_ok(tr_ops_add_builtins(&f->ops));
  assert_ok(tr_ops_add_standard_kernels(&f->ops));
  assert_ok(tr_device_create(&f->env, (tr_device_options_t){.stream_count = 1}, &f->device));
  const tr_task_t *own = &f->cluster.tasks.items[0];
  test_network_init(&f->network, f->env.timers, f->device->memory, own->address);
  f->master = test_peer_create(f->network.links, "");
  f->other = test_peer_create(f->network.links, OTHER_ADDRESS);
  assert_ok(tr_worker_create(&(tr_worker_options_t){.task = own,
                                                    .ops = &f->ops,
                                                    .device = f->device,
                                                    .links = f->network.links,
                                                    .orphan_timeout = ORPHAN_TIMEOUT,
                                                    .cluster_spec = CLUSTER_SPEC},
                             &f->worker));
}

void fixture_stop(fixture_t *f) {
  tr_worker_stop(f->worker);
  test_network_stop(&f->network);
  tr_device_drain(f->device);
  tr_env_deinit(&f->env);
}

void fixture_destroy(fixture_t *f) {
  tr_worker_destroy(f->worker);
  test_peer_destroy(f->master);
  test_peer_destroy(f->other);
  tr_links_destroy(f->network.links);
  tr_device_destroy(f->device);
  tr_ops_deinit(&f->ops);
  tr_cluster_deinit(&f->cluster);
  test_clock_remove();
  assert_int_equal(test_check_for_leaks(NULL), 0);
}

void fixture_deinit(fixture_t *f) {
  fixture_stop(f);
  fixture_destroy(f);
}

void drain(fixture_t *f) {
  tr_streams_drain(f->env.blocking_streams);
  tr_streams_drain(f->device->streams);
}

// A sweep starts its next timer from a blocking stream, so the clock must wait for that at each timer.
void advance(fixture_t *f, int64_t duration) {
  for (int64_t end = tr_now() + duration; tr_now() < end; drain(f))
    test_clock_advance(f->env.timers, TR_MIN(tr_timers_catch_up(f->env.timers), end) - tr_now());
}

void send_from(fixture_t *f, test_peer_t *peer, tr_packet_t packet) {
  test_peer_send(peer, packet);
  drain(f);
}

void lose(fixture_t *f, test_peer_t *peer) {
  test_peer_lose(peer);
  drain(f);
}

tr_status_t ask(fixture_t *f, const Tryst__V1__TaskRequest *request) {
  tr_packet_t packet = {.kind = TR_PACKET_REQUEST};
  assert_ok(tr_packet_set_message(&packet, NULL, request));
  send_from(f, f->master, packet);
  return take_status(f->master, TR_PACKET_REPLY);
}

tr_status_t register_graph(fixture_t *f, const char *text) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  Tryst__V1__RegisterPartition registration = TRYST__V1__REGISTER_PARTITION__INIT;
  registration.session = SESSION;
  registration.partition = PARTITION;
  registration.cluster = CLUSTER_SPEC;
  registration.config = &config;
  registration.graph = test_graph_def(&arena, text);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION;
  request.register_partition = &registration;
  return ask(f, &request);
}

void start_step(fixture_t *f, uint64_t step, int64_t timeout) {
  send_from(f, f->master,
            (tr_packet_t){.kind = TR_PACKET_START,
                          .id = step,
                          .fields = TR_MAKE_FIELDS(start, .partition = PARTITION, .timeout_nanos = (uint64_t)timeout)});
}

tr_tensor_t make_tensor(int32_t number) {
  tr_tensor_t tensor;
  assert_ok(tr_tensor_create_zeros(NULL, TR_INT32, TR_SHAPE(100), &tensor));
  *(int32_t *)tr_tensor_data(&tensor) = number;
  return tensor;
}

void push_tensor(fixture_t *f, uint64_t step, int32_t number) {
  send_from(f, f->other,
            (tr_packet_t){.kind = TR_PACKET_TENSOR,
                          .id = step,
                          .fields = TR_MAKE_FIELDS(tensor, .key.edge = 1),
                          .payload = make_tensor(number)});
}

void answer_any_pull(fixture_t *f, int32_t number) {
  if (!test_peer_count(f->other, TR_PACKET_PULL)) return;
  tr_packet_t pull = test_peer_take(f->other, TR_PACKET_PULL);
  assert_int_equal(TR_FIELDS(pull, &pull)->step, STEP);
  send_from(f, f->other, (tr_packet_t){.kind = TR_PACKET_PULLED, .id = pull.id, .payload = make_tensor(number)});
  tr_packet_deinit(&pull);
}

tr_worker_session_t *open_eager_session(fixture_t *f) {
  tr_worker_session_t *session;
  assert_ok(tr_worker_session_open(f->worker, &(tr_worker_session_spec_t){.cluster = CLUSTER_SPEC}, &session));
  return session;
}

tr_status_t take_status(test_peer_t *peer, tr_packet_kind_t kind) {
  tr_packet_t packet = test_peer_take(peer, kind);
  tr_status_t status = tr_packet_status(&packet);
  tr_packet_deinit(&packet);
  return status;
}

int64_t take_number(test_peer_t *peer, tr_packet_kind_t kind) {
  tr_packet_t packet = test_peer_take(peer, kind);
  assert_int_equal(packet.payload.dtype, TR_INT32);
  int64_t number = tr_tensor_int(&packet.payload, 0);
  tr_packet_deinit(&packet);
  return number;
}

bool has_step(fixture_t *f, uint64_t step) {
  test_peer_t *prober = test_peer_create(f->network.links, "prober.invalid:1");
  send_from(f, prober, (tr_packet_t){.kind = TR_PACKET_PROBE, .id = step});
  tr_packet_t answer = test_peer_take(prober, TR_PACKET_AWAITED);
  bool is_gone = tr_str_is(tr_packet_bytes(&answer), "its results");
  tr_packet_deinit(&answer);
  test_peer_destroy(prober);
  return !is_gone;
}

// With a NULL `code_name`, this counts all codes.
static int count_named_outcomes(fixture_t *f, const char *code_name) {
  TR_AUTO_ARENA arena = {0};
  tr_report_t report = {0};
  Tryst__V1__TaskStatus *status;
  tr_worker_report(f->worker, &report);
  assert_ok(tr_report_finish(&report, &arena, &status));
  int count = 0;
  for (size_t i = 0; i < status->n_metric; i++) {
    const Tryst__V1__Metric *metric = status->metric[i];
    if (strcmp(metric->name, "tryst_task_steps_total") == 0 && (!code_name || strcmp(metric->label[1], code_name) == 0))
      count += (int)metric->value;
  }
  return count;
}

int count_outcomes(fixture_t *f, tr_code_t code) { return count_named_outcomes(f, tr_code_name(code)); }

int count_all_outcomes(fixture_t *f) { return count_named_outcomes(f, NULL); }
