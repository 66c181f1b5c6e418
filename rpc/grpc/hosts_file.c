// Makes a name in /etc/hosts independent of DNS, as it is for getaddrinfo.
//
// gRPC asks c-ares for a name's IPv4 and IPv6 addresses separately, and waits for both answers. If the file has only
// one kind, the other question goes to DNS. The linker sends gRPC's questions here, where that one is answered at once.
// gRPC's other resolver is no way out: it queues calls of getaddrinfo, so one slow name would hold up all others.
#include <ares.h>
#include <stdbool.h>
#include <stddef.h>

static bool is_in_file(ares_channel channel, const char *name, int family) {
  struct hostent *host;
  if (ares_gethostbyname_file(channel, name, family, &host) != ARES_SUCCESS) return false;
  ares_free_hostent(host);
  return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses these names.
__typeof__(ares_gethostbyname) __real_ares_gethostbyname, __wrap_ares_gethostbyname;

void __wrap_ares_gethostbyname(ares_channel channel, const char *name, int family, ares_host_callback callback,
                               void *context) {
  if (!is_in_file(channel, name, family) && is_in_file(channel, name, AF_UNSPEC)) {
    callback(context, ARES_ENODATA, 0, NULL);
  } else {
    __real_ares_gethostbyname(channel, name, family, callback, context);
  }
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
