#include "rpc/link/links.h"

#include "tests/support/support.h"

static tr_peer_t *find(tr_links_t *links, const char *address) {
  tr_peer_t *peer;
  assert_ok(tr_links_find(links, address, false, &peer));
  tr_peer_release(peer);
  return peer;
}

static void an_added_peer_serves_its_address_until_another_replaces_it(TR_UNUSED void **state) {
  static const tr_class_t type = {"fake peer", NULL};
  tr_peer_t first = {.address = "ps:1"}, second = {.address = "ps:1"};
  tr_object_init(&first.object, &type);
  tr_object_init(&second.object, &type);
  tr_event_loop_t *loop;
  tr_links_t *links;
  assert_ok(tr_event_loop_create(NULL, &loop));
  assert_ok(tr_links_create(loop, NULL, NULL, NULL, "worker:1", (tr_link_options_t){0}, &links));

  assert_ok(tr_links_add_peer(links, &first));
  assert_ptr_equal(find(links, "ps:1"), &first);
  assert_int_equal(tr_links_protocol(links, "ps:1"), TR_PROTOCOL_LINK);
  assert_ok(tr_links_add_peer(links, &second));
  assert_ptr_equal(find(links, "ps:1"), &second);
  assert_string_equal(find(links, "worker:1")->address, "worker:1");

  tr_links_close(links);
  tr_event_loop_drain(loop);
  tr_event_loop_destroy(loop);
  tr_links_destroy(links);
}

int main(void) {
  const struct CMUnitTest tests[] = {leak_checked_test(an_added_peer_serves_its_address_until_another_replaces_it)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
