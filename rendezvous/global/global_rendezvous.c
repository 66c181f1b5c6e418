#include "rendezvous/global/global_rendezvous.h"

#include "base/alloc.h"
#include "rendezvous/global/client.h"
#include "rendezvous/global/remote_waiters.h"
#include "rendezvous/global/service.h"

struct tr_global_rendezvous {
  tr_device_t *device;
  tr_global_home_t home;
  tr_remote_waiters_t remote_waiters;
  tr_global_service_t service;
  tr_global_client_t client;
};

tr_status_t tr_global_rendezvous_create(tr_device_t *device, tr_links_t *links,
                                        tr_global_rendezvous_t **out_rendezvous) {
  tr_global_rendezvous_t *rendezvous = *out_rendezvous = TR_NEW(tr_global_rendezvous_t);
  if (!rendezvous) return tr_out_of_memory();
  rendezvous->device = device;
  tr_global_home_init(&rendezvous->home, device);
  tr_remote_waiters_init(&rendezvous->remote_waiters, &rendezvous->home, tr_links_dispatcher(links));
  tr_global_client_init(&rendezvous->client, links);
  return TR_OK;
}

tr_status_t tr_global_rendezvous_add_service(tr_global_rendezvous_t *rendezvous, tr_listener_t *listener,
                                             int64_t max_request_size) {
  return tr_global_service_init(&rendezvous->service, &rendezvous->home, rendezvous->device, listener,
                                max_request_size);
}

void tr_global_rendezvous_destroy(tr_global_rendezvous_t *rendezvous) {
  if (!rendezvous) return;
  tr_global_client_deinit(&rendezvous->client);
  tr_remote_waiters_deinit(&rendezvous->remote_waiters);
  tr_global_home_deinit(&rendezvous->home);
  tr_free(rendezvous);
}

void tr_global_rendezvous_transfer(tr_global_rendezvous_t *rendezvous, const tr_task_t *home,
                                   tr_global_transfer_t *transfer) {
  if (home) {
    tr_global_client_transfer(&rendezvous->client, home, transfer);
  } else {
    tr_global_home_transfer(&rendezvous->home, transfer, false);
  }
}

tr_status_t tr_global_rendezvous_open_job(tr_global_rendezvous_t *rendezvous, const tr_owner_t *owner, const char *task,
                                          bool was_open) {
  tr_global_home_lock(&rendezvous->home);
  tr_status_t status = tr_job_transactions_open(&rendezvous->home.transactions, owner, task, was_open);
  tr_global_home_unlock(&rendezvous->home);
  return status;
}

tr_status_t tr_global_rendezvous_commit_job(tr_global_rendezvous_t *rendezvous, const tr_owner_t *owner,
                                            const char *task) {
  tr_global_home_lock(&rendezvous->home);
  tr_status_t status = tr_job_transactions_commit(&rendezvous->home.transactions, owner, task);
  tr_global_home_unlock(&rendezvous->home);
  return status;
}

void tr_global_rendezvous_abort_job(tr_global_rendezvous_t *rendezvous, const tr_owner_t *owner) {
  tr_global_home_lock(&rendezvous->home);
  tr_job_transactions_abort(&rendezvous->home.transactions, owner);
  tr_global_home_unlock(&rendezvous->home);
}

void tr_global_rendezvous_clear(tr_global_rendezvous_t *rendezvous, tr_status_t reason) {
  tr_global_home_lock(&rendezvous->home);
  tr_global_store_clear(&rendezvous->home.store, reason);
  tr_global_home_unlock(&rendezvous->home);
  tr_status_free(reason);
  tr_device_trim_later(rendezvous->device);
}

void tr_global_rendezvous_report(tr_global_rendezvous_t *rendezvous, tr_report_t *report) {
  tr_global_home_lock(&rendezvous->home);
  tr_global_store_report(&rendezvous->home.store, report);
  tr_global_home_unlock(&rendezvous->home);
}
