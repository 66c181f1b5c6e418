#include "rpc/grpc/users.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/sync.h"

#define NO_USER ((uid_t)-1)

struct tr_users {
  tr_buf_t ids;        // Of uid_t.
  uid_t overflow_uid;  // What the kernel reports for any user that this process's user namespace lacks, or NO_USER.

  tr_mutex_t mutex;  // Guards the fields below.
  int kernel;        // The netlink socket. It stays open, so that a check works when descriptors have run out.
  uint32_t sequence;
};

// The number at `position` in the first line of a file, or `fallback`.
static unsigned long read_number(const char *path, int position, unsigned long fallback) {
  char line[128];
  FILE *file = fopen(path, "re");
  char *next = file ? fgets(line, sizeof line, file) : NULL;
  if (file) fclose(file);
  unsigned long number = fallback;
  for (int i = 0; next && i <= position; i++) number = strtoul(next, &next, 10);
  return number;
}

static uid_t find_overflow_uid(void) {
  enum { RANGE_LENGTH = 2, USUAL_STAND_IN = 65534 };
  bool lacks_users = read_number("/proc/self/uid_map", RANGE_LENGTH, 0) != UINT32_MAX;
  return lacks_users ? (uid_t)read_number("/proc/sys/kernel/overflowuid", 0, USUAL_STAND_IN) : NO_USER;
}

static tr_status_t find_user(const char *name, uid_t *out_id) {
  struct passwd entry;
  struct passwd *found = NULL;
  char strings[16 << 10];
  int error = getpwnam_r(name, &entry, strings, sizeof strings, &found);
  if (found) {
    *out_id = found->pw_uid;
    return TR_OK;
  }
  unsigned long long number = strtoull(name, NULL, 10);
  *out_id = (uid_t)number;
  if (*name && !name[strspn(name, "0123456789")] && number < NO_USER) return TR_OK;
  return error ? tr_system_error(error, "looking for the user '%s'", name) : tr_invalid("there is no user '%s'", name);
}

// Asks for the socket whose own end is `own`. Where no connection matches, the kernel gives a socket that listens
// there. Returns an error number.
static int find_socket(tr_users_t *users, tr_socket_end_t own, tr_socket_end_t other,
                       struct inet_diag_msg *out_socket) {
  bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&own.host);
  struct {
    struct nlmsghdr head;
    struct inet_diag_req_v2 body;
  } request = {
      {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
      {.sdiag_family = is_ipv4 ? AF_INET : AF_INET6,
       .sdiag_protocol = IPPROTO_TCP,
       .id = {htons(own.port), htons(other.port), .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
  };
  size_t skipped = is_ipv4 ? sizeof own.host - sizeof(struct in_addr) : 0;
  memcpy(request.body.id.idiag_src, own.host.s6_addr + skipped, sizeof own.host - skipped);
  memcpy(request.body.id.idiag_dst, other.host.s6_addr + skipped, sizeof other.host - skipped);
  struct {
    struct nlmsghdr head;
    union {
      struct inet_diag_msg socket;
      struct nlmsgerr failure;
    };
  } reply = {0};  // The attributes that follow are cut off.

  // The kernel answers before the send returns.
  tr_lock(&users->mutex);
  request.head.nlmsg_seq = ++users->sequence;
  ssize_t size = send(users->kernel, &request, sizeof request, 0);
  while (size >= 0 && reply.head.nlmsg_seq != request.head.nlmsg_seq)
    size = recv(users->kernel, &reply, sizeof reply, MSG_DONTWAIT);
  int error = size < 0 ? errno : 0;
  tr_unlock(&users->mutex);
  *out_socket = reply.socket;
  if (error || (reply.head.nlmsg_type == SOCK_DIAG_BY_FAMILY && size == sizeof reply)) return error;
  return reply.head.nlmsg_type == NLMSG_ERROR && reply.failure.error < 0 ? -reply.failure.error : EPROTO;
}

// Connecting makes the socket take messages from the kernel alone. A kernel that lacks sock_diag for TCP answers as
// if there were no such socket, so the trial asks for a list, which is empty but no error where it works.
static int connect_to_kernel(tr_users_t *users) {
  struct sockaddr_nl address = {.nl_family = AF_NETLINK};
  struct {
    struct nlmsghdr head;
    struct inet_diag_req_v2 body;
  } trial = {{.nlmsg_len = sizeof trial, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
             {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP}};
  struct {
    struct nlmsghdr head;
    int error;
  } reply;
  users->kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  bool is_answered = users->kernel >= 0 && connect(users->kernel, (struct sockaddr *)&address, sizeof address) == 0 &&
                     send(users->kernel, &trial, sizeof trial, 0) >= 0 &&
                     recv(users->kernel, &reply, sizeof reply, MSG_DONTWAIT) >= 0;
  return is_answered ? -reply.error : errno;
}

static tr_status_t init(tr_users_t *users, const char *const *names) {
  int error = connect_to_kernel(users);
  if (error) {
    return tr_status_append(tr_system_error(error, "the kernel does not tell who owns a connection (sock_diag)"),
                            "; here a server needs --insecure, or else TLS and no plaintext port on loopback");
  }
  users->overflow_uid = find_overflow_uid();
  const uid_t always[] = {0, geteuid()};
  tr_buf_append(&users->ids, always, sizeof always);
  for (; names && *names; names++) {
    uid_t id;
    TR_TRY(tr_status_annotate(find_user(*names, &id), "--allow-user"));
    tr_buf_append(&users->ids, &id, sizeof id);
  }
  return tr_buf_status(&users->ids);
}

tr_status_t tr_users_create(const char *const *names, tr_users_t **out_users) {
  tr_users_t *users = TR_NEW(tr_users_t);
  tr_status_t status = users ? init(users, names) : tr_out_of_memory();
  if (status) tr_users_destroy(users);
  *out_users = status ? NULL : users;
  return status;
}

void tr_users_destroy(tr_users_t *users) {
  if (!users) return;
  if (users->kernel >= 0) close(users->kernel);
  tr_buf_deinit(&users->ids);
  tr_free(users);
}

tr_status_t tr_users_check(tr_users_t *users, tr_socket_t socket) {
  tr_socket_end_t own;
  tr_socket_end_t other;
  struct inet_diag_msg found;
  bool has_ends = tr_socket_own_end(socket, &own) && tr_socket_other_end(socket, &other);
  int error = has_ends ? find_socket(users, other, own, &found) : ENOTCONN;
  // Once a connection has been reset, anybody's new one may have the same two ends. So this test comes last.
  if (!tr_socket_is_established(socket)) return tr_error(TR_UNAVAILABLE, "the connection was closed");
  // A socket that its process has closed has no inode, and is reported as root's.
  if (error || found.idiag_state != TCP_ESTABLISHED || !found.idiag_inode)
    return tr_error(TR_PERMISSION_DENIED, "it belongs to no process that the kernel knows of");
  if (found.idiag_uid == users->overflow_uid)
    return tr_error(TR_PERMISSION_DENIED, "it may belong to any user outside this user namespace");
  const uid_t *ids = (const uid_t *)users->ids.data;
  for (size_t i = 0; i < users->ids.size / sizeof *ids; i++) {
    if (ids[i] == found.idiag_uid) return TR_OK;
  }
  return tr_error(TR_PERMISSION_DENIED, "it belongs to user %u", found.idiag_uid);
}
