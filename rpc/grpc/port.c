#include "rpc/grpc/port.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "graph/cluster.h"

// The port number has the same offset in IPv4 and IPv6 addresses.
typedef union {
  struct sockaddr any;
  struct sockaddr_in ipv4;
  struct sockaddr_in6 ipv6;
} address_t;

static bool set_option(int socket, int level, int name, int value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

// Returns an error number. Accepted sockets inherit the options.
static int listen_at(address_t address, tr_port_t *port) {
  bool is_ipv6 = address.any.sa_family == AF_INET6;
  address.ipv4.sin_port = htons((uint16_t)port->number);
  int listener = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (listener < 0) return errno;
  if (!set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1) || !set_option(listener, IPPROTO_TCP, TCP_NODELAY, 1) ||
      (is_ipv6 && !set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
      bind(listener, &address.any, sizeof address) != 0 || listen(listener, INT_MAX) != 0 ||
      getsockname(listener, &address.any, &(socklen_t){sizeof address}) != 0) {
    int error = errno;
    close(listener);
    return error;
  }
  port->sockets[port->count++] = listener;
  port->number = ntohs(address.ipv4.sin_port);
  return 0;
}

static bool is_absent(int error) { return error == EAFNOSUPPORT || error == EADDRNOTAVAIL; }

static address_t address_of(const struct addrinfo *entry) {
  address_t address = {.ipv6 = {0}};
  memcpy(&address, entry->ai_addr, entry->ai_addrlen);
  return address;
}

static bool is_everywhere(address_t address, tr_wildcard_t wildcard) {
  return address.any.sa_family == AF_INET
             ? wildcard == TR_ZEROS_ARE_EVERYWHERE && address.ipv4.sin_addr.s_addr == INADDR_ANY
             : IN6_IS_ADDR_UNSPECIFIED(&address.ipv6.sin6_addr);
}

static int listen_everywhere(tr_port_t *port) {
  int error = listen_at((address_t){.ipv6.sin6_family = AF_INET6}, port);
  return is_absent(error) ? listen_at((address_t){.ipv4.sin_family = AF_INET}, port) : error;
}

// A hosts file may give an address twice.
static bool is_repeat(const struct addrinfo *first, const struct addrinfo *entry) {
  while (first->ai_addrlen != entry->ai_addrlen || memcmp(first->ai_addr, entry->ai_addr, entry->ai_addrlen) != 0)
    first = first->ai_next;
  return first != entry;
}

// It is an error if another process has the port on any one of the addresses, since it would get some of the clients.
static int listen_at_each(const struct addrinfo *first, tr_port_t *port) {
  static const int families[] = {AF_INET, AF_INET6};
  int error = 0;
  for (size_t i = 0; i < TR_COUNT_OF(families); i++) {
    for (const struct addrinfo *entry = first; entry && port->count < TR_MAX_PORT_SOCKETS; entry = entry->ai_next) {
      if (entry->ai_family != families[i] || is_repeat(first, entry)) continue;
      error = listen_at(address_of(entry), port);
      if (error && !is_absent(error)) return error;
    }
  }
  return port->count ? 0 : error;
}

tr_status_t tr_port_open(const char *address, tr_wildcard_t wildcard, tr_port_t *out_port) {
  *out_port = (tr_port_t){0};
  tr_str_t name;
  TR_TRY(tr_address_split(tr_str(address), &name, &out_port->number));
  if (tr_str_consume(&name, "[")) name.size--;
  TR_AUTO_FREE char *host = tr_strndup(name.data, name.size);
  if (!host) return tr_out_of_memory();
  struct addrinfo *found;
  int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
  if (error) return tr_error(TR_UNAVAILABLE, "%s", gai_strerror(error));
  error = is_everywhere(address_of(found), wildcard) ? listen_everywhere(out_port) : listen_at_each(found, out_port);
  freeaddrinfo(found);
  if (error) tr_port_close(out_port);
  return error ? tr_error(TR_UNAVAILABLE, "%s", strerrordesc_np(error)) : TR_OK;
}

void tr_port_close(tr_port_t *port) {
  while (port->count) close(port->sockets[--port->count]);
}
