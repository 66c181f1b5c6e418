#include "rendezvous/global/service.h"

#include "proto/rendezvous.pb-c.h"
#include "tensor/proto.h"
#include "tensor/wire.h"

enum { SENT_TENSOR_FIELD = 2, RECEIVED_TENSOR_FIELD = 1 };

static void finish_send(tr_global_transfer_t *transfer, tr_status_t status) {
  tr_request_respond(transfer->context, status, &(tr_rope_t){0});
}

static tr_status_t serve_send(void *owner, tr_request_t *request) {
  tr_global_service_t *service = owner;
  TR_AUTO_BUF rest = {0};
  TR_AUTO_ARENA arena = {0};
  tr_reader_t tensor = {0};
  Tryst__V1__SendRequest *message;
  TR_TRY(tr_wire_extract(request->body, SENT_TENSOR_FIELD, tr_wire_keep_field, &tensor, &rest));
  TR_TRY(tr_message_unpack(&tryst__v1__send_request__descriptor, tr_buf_str(&rest), &arena, &message));
  TR_REQUIRE(tensor.remaining, "the request has no tensor");
  tr_global_transfer_t transfer = {
      .name = tr_str(message->name), .cancel = &request->cancel, .context = request, .done = finish_send};
  TR_TRY(tr_wire_read_tensor(service->device->memory, tensor, &transfer.value));
  tr_global_home_transfer(service->home, &transfer, false);
  return TR_OK;
}

// Strings go into `string_val`, since only TensorFlow's runtime can read them from `tensor_content`.
static tr_status_t write_strings(const tr_tensor_t *tensor, tr_rope_t *response) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__ReceiveResponse message = TRYST__V1__RECEIVE_RESPONSE__INIT;
  TR_TRY(tr_tensor_to_stored_proto(tensor, &arena, &message.tensor));
  tr_message_pack(&message, &response->own);
  return tr_buf_status(&response->own);
}

static tr_status_t write_response(const tr_tensor_t *tensor, tr_rope_t *response) {
  TR_TRY(tensor->dtype == TR_STRING ? write_strings(tensor, response)
                                    : tr_wire_write_tensor(response, RECEIVED_TENSOR_FIELD, NULL, tensor));
  if (tr_rope_size(response) <= INT32_MAX) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED, "the tensor takes %zu bytes, but a response can have at most %d",
                  tr_rope_size(response), INT32_MAX);
}

// The tensor is only leased, so it stays in the store if it cannot be sent.
static void finish_receive(tr_global_transfer_t *transfer, tr_status_t status) {
  tr_request_t *request = transfer->context;
  const tr_global_service_t *service = TR_CONTAINER_OF(request->service, tr_global_service_t, methods);
  tr_rope_t response = {0};
  if (!status) {
    status = write_response(&transfer->value, &response);
    if (!status) status = tr_cancel_reason(&request->cancel);
    tr_global_home_end_lease(transfer, !status);
  }
  tr_device_trim_later(service->device);
  tr_request_respond(request, status, &response);
}

static tr_status_t serve_receive(void *owner, tr_request_t *request) {
  tr_global_service_t *service = owner;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__ReceiveRequest *message;
  TR_TRY(tr_request_unpack(request, &tryst__v1__receive_request__descriptor, &arena, &message));
  TR_REQUIRE(!message->dtype || tr_dtype_in(message->dtype, TR_ALL_DTYPES), "there is no dtype %d", message->dtype);
  tr_global_transfer_t transfer = {.name = tr_str(message->name),
                                   .dtype = (tr_dtype_t)message->dtype,
                                   .cancel = &request->cancel,
                                   .context = request,
                                   .done = finish_receive};
  tr_global_home_transfer(service->home, &transfer, true);
  return TR_OK;
}

tr_status_t tr_global_service_init(tr_global_service_t *service, tr_global_home_t *home, tr_device_t *device,
                                   tr_listener_t *listener, int64_t max_request_size) {
  static const tr_method_t methods[] = {
      {"/tryst.v1.Rendezvous/Send", .serve = serve_send},
      {"/tryst.v1.Rendezvous/Receive", .serve = serve_receive},
      {0},
  };
  *service = (tr_global_service_t){home, device, {service, device->env->blocking_streams, max_request_size}};
  return tr_service_add_methods(&service->methods, listener, methods);
}
