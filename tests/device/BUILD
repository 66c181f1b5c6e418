load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//device",
    "//tests/io/files:scratch",
])
