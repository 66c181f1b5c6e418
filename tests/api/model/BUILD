load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//api",
    "//tests/io/files:scratch",
    "//tests/support:graphs",
])
