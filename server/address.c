#include "server/address.h"

#include <arpa/inet.h>
#include <strings.h>

#include "graph/cluster.h"

tr_status_t tr_address_host(const char *address, tr_arena_t *arena, const char **out_host) {
  tr_str_t host;
  int32_t port;
  TR_TRY(tr_address_split(tr_str(address), &host, &port));
  if (tr_str_consume(&host, "[")) host = tr_str_split(&host, ']');
  *out_host = tr_arena_strdup(arena, host);
  return *out_host ? TR_OK : tr_out_of_memory();
}

bool tr_address_is_loopback(const char *address) {
  tr_str_t rest = tr_str(address);
  tr_str_t name = tr_str_split(&rest, tr_str_consume(&rest, "[") ? ']' : ':');
  char host[INET6_ADDRSTRLEN] = {0};
  if (name.size >= sizeof host) return false;
  memcpy(host, name.data, name.size);
  struct in_addr ipv4;
  struct in6_addr ipv6;
  if (inet_pton(AF_INET, host, &ipv4) == 1) return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host, &ipv6) == 1) return IN6_IS_ADDR_LOOPBACK(&ipv6);
  return strcasecmp(host, "localhost") == 0;
}
