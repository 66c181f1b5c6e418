// Speaks to one task over a real link, and sends whatever packets a test likes, in any order. Failures abort.
#pragma once

#include "proto/link.pb-c.h"
#include "rpc/link/packet.h"
#include "worker/packets.h"

typedef struct test_mock_master test_mock_master_t;

test_mock_master_t *test_mock_master_create(const char *address);
void test_mock_master_destroy(test_mock_master_t *master);

// Consumes the packet.
void test_mock_master_send(test_mock_master_t *master, tr_packet_t *packet);

// Sends the packet, waits for the reply or the finish that has its id, and returns the status that it carries.
tr_status_t test_mock_master_exchange(test_mock_master_t *master, tr_packet_t *packet);

// Sends a request, and returns the status of its reply.
tr_status_t test_mock_master_ask(test_mock_master_t *master, const Tryst__V1__TaskRequest *request);
