// tryst.v1.Rendezvous.
#include "proto/rendezvous.pb-c.h"
#include "rendezvous/global/state.h"
#include "tensor/proto.h"
#include "tensor/wire.h"

enum { SENT_TENSOR_FIELD = 2, RECEIVED_TENSOR_FIELD = 1 };

static void finish_send(tr_global_waiter_t *waiter, tr_status_t status) {
  tr_request_respond(waiter->context, status, &(tr_rope_t){0});
}

static tr_status_t serve_send(void *owner, tr_request_t *request) {
  tr_station_t *station = owner;
  TR_AUTO_BUF rest = {0};
  TR_AUTO_ARENA arena = {0};
  tr_reader_t tensor = {0};
  Tryst__V1__SendRequest *message;
  TR_TRY(tr_wire_extract(request->body, SENT_TENSOR_FIELD, tr_wire_keep_field, &tensor, &rest));
  TR_TRY(tr_message_unpack(&tryst__v1__send_request__descriptor, tr_buf_str(&rest), &arena, &message));
  TR_REQUIRE(tensor.remaining, "the request has no tensor");
  tr_global_waiter_t waiter = {
      .customer.party.cancel = &request->cancel, .station = station, .context = request, .done = finish_send};
  TR_TRY(tr_wire_read_tensor(station->device->memory, tensor, &waiter.customer.party.value));
  tr_global_waiter_start(&waiter, tr_str(message->name));
  return TR_OK;
}

// Only TensorFlow's runtime reads strings from `tensor_content`.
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

// The tensor is on loan, so that one that cannot be sent stays.
static void finish_receive(tr_global_waiter_t *waiter, tr_status_t status) {
  tr_station_t *station = waiter->station;
  tr_request_t *request = waiter->context;
  tr_rope_t response = {0};
  if (!status) status = write_response(&waiter->customer.party.value, &response);
  if (!status) status = tr_cancel_reason(&request->cancel);
  tr_send_queue_lock(&station->post);
  tr_store_withdraw(&station->store, &waiter->customer.party, !status);
  tr_station_unlock(station);
  tr_device_trim_later(station->device);
  tr_request_respond(request, status, &response);
}

static tr_status_t serve_receive(void *owner, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__ReceiveRequest *message;
  TR_TRY(tr_request_unpack(request, &tryst__v1__receive_request__descriptor, &arena, &message));
  TR_REQUIRE(!message->dtype || tr_dtype_in(message->dtype, TR_ALL_DTYPES), "there is no dtype %d", message->dtype);
  tr_global_waiter_t waiter = {
      .customer.party = {.dtype = (tr_dtype_t)message->dtype, .cancel = &request->cancel, .borrows = true},
      .station = owner,
      .context = request,
      .done = finish_receive};
  tr_global_waiter_start(&waiter, tr_str(message->name));
  return TR_OK;
}

tr_status_t tr_global_rendezvous_add_service(tr_global_rendezvous_t *rendezvous, tr_listener_t *listener,
                                             int64_t max_request_size) {
  static const tr_method_t methods[] = {
      {"/tryst.v1.Rendezvous/Send", .serve = serve_send},
      {"/tryst.v1.Rendezvous/Receive", .serve = serve_receive},
      {0},
  };
  tr_station_t *station = TR_CONTAINER_OF(rendezvous, tr_station_t, service);
  station->methods = (tr_service_t){station, station->device->env->blocking_streams, max_request_size};
  return tr_service_add_methods(&station->methods, listener, methods);
}
