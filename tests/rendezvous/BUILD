load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//rendezvous",
    "//rendezvous:remote",
    "//tests/support:fake_peer",
])
