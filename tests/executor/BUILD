load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//executor",
    "//executor:internals",
    "//tests/support:graphs",
])
