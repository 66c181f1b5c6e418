// Passes TCP connections on from one loopback address to another, until it is told to misbehave.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct test_relay test_relay_t;

test_relay_t *test_relay_start(const char *from, const char *to);
void test_relay_stop(test_relay_t *relay);

// Closes all connections but for the `first` oldest. Later ones are served again.
void test_relay_cut(test_relay_t *relay, int first);

// While it is stalled, connections stay open but carry nothing.
void test_relay_stall(test_relay_t *relay, bool is_stalled);

// Limits each direction of each connection.
void test_relay_throttle(test_relay_t *relay, size_t bytes_per_second);

// How many bytes it has carried, in both directions.
size_t test_relay_traffic(test_relay_t *relay);
