// The calls that put one question to several tasks: ListDevices and Reset.
#include "base/alloc.h"
#include "master/fan_out.h"
#include "master/pending_reply.h"
#include "master/service.h"
#include "master/session.h"
#include "proto/worker.pb-c.h"

typedef struct survey {
  tr_pending_t pending;
  tr_session_t *session;  // Optional. Its roster is then the one.
  tr_fan_out_t *inquiry;
  bool lists_devices;
} survey_t;

// Within a session every device counts as local.
static void write_devices(const survey_t *survey, tr_buf_t *response) {
  const tr_fan_out_t *inquiry = survey->inquiry;
  for (const tr_question_t *answer = inquiry->questions; answer < inquiry->questions + inquiry->count; answer++) {
    Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
    device.name = (char *)tr_cluster_view_task(inquiry->roster, answer->task)->device;
    device.device_type = "CPU";
    device.memory_limit = (int64_t)answer->memory_limit;
    device.incarnation = answer->incarnation;
    Tensorflow__ListDevicesResponse part = TENSORFLOW__LIST_DEVICES_RESPONSE__INIT;  // Messages join by concatenation.
    part.local_device = part.remote_device = (Tensorflow__DeviceAttributes *[]){&device};
    *(survey->session || answer->task == inquiry->roster->own_task ? &part.n_local_device : &part.n_remote_device) = 1;
    tr_message_pack(&part, response);
  }
}

static void answer(const tr_fan_out_t *inquiry, tr_status_t status) {
  TR_AUTO_FREE survey_t *survey = inquiry->context;
  tr_request_t *request = tr_pending_end(&survey->pending);
  if (request) {
    tr_rope_t response = {0};
    if (survey->lists_devices) write_devices(survey, &response.own);
    tr_request_respond(request, status, &response);
  } else {
    tr_status_free(status);
  }
  tr_session_release(&survey->session);
}

// NULL if there is no memory.
static survey_t *open_survey(tr_master_t *master, tr_session_t *session) {
  survey_t *survey = TR_NEW(survey_t);
  if (survey) survey->inquiry = tr_fan_out_create(master, session ? &session->roster : &master->roster, answer, survey);
  if (!survey || !survey->inquiry) {
    tr_free(survey);
    return NULL;
  }
  survey->session = (tr_session_t *)tr_retain((tr_object_t *)session);
  return survey;
}

static tr_status_t close_survey(survey_t *survey, tr_request_t *request) {
  tr_pending_begin(&survey->pending, survey->inquiry->master, request, survey);
  tr_fan_out_close(survey->inquiry);
  return TR_OK;
}

tr_status_t tr_serve_list_devices(void *master, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__ListDevicesRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__list_devices_request__descriptor, &arena, &message));
  if (*message->session_handle) TR_TRY(tr_session_find(master, message->session_handle, &session));
  survey_t *survey = open_survey(master, session);
  if (!survey) return tr_out_of_memory();
  survey->lists_devices = true;
  for (int32_t task = 0; task < tr_cluster_view_count(survey->inquiry->roster); task++) {
    if (!session || session->placement.is_visible[task]) tr_fan_out_describe(survey->inquiry, task);
  }
  return close_survey(survey, request);
}

static void ask_to_clear(tr_fan_out_t *inquiry, int32_t task, const Tensorflow__ResetRequest *reset) {
  Tryst__V1__ClearContainers clear = TRYST__V1__CLEAR_CONTAINERS__INIT;
  Tensorflow__CleanupAllRequest stock = TENSORFLOW__CLEANUP_ALL_REQUEST__INIT;
  clear.container = stock.container = reset->container;
  clear.n_container = stock.n_container = reset->n_container;
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLEAR_CONTAINERS;
  request.clear_containers = &clear;
  tr_fan_out_ask(inquiry, task, &request,
                 &(tr_stock_question_t){TR_WORKER_PATH("CleanupAll"), .request_message = &stock});
}

tr_status_t tr_serve_reset(void *owner, tr_request_t *request) {
  tr_master_t *master = owner;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ResetRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__reset_request__descriptor, &arena, &message));
  bool *is_asked = TR_ARENA_NEW(&arena, bool, tr_cluster_view_count(&master->roster));
  if (!is_asked) return tr_out_of_memory();
  TR_TRY(tr_cluster_view_filter(&master->roster, message->device_filters, message->n_device_filters, is_asked));
  tr_sessions_close_all(master, tr_error(TR_CANCELLED, "the session has been reset"));
  survey_t *survey = open_survey(master, NULL);
  if (!survey) return tr_out_of_memory();
  for (int32_t task = 0; task < tr_cluster_view_count(&master->roster); task++) {
    if (is_asked[task]) ask_to_clear(survey->inquiry, task, message);
  }
  return close_survey(survey, request);
}
