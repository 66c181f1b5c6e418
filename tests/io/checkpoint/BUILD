load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//io/checkpoint",
    "//tests/io/files:scratch",
])
