load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//graph/model",
    "//io/checkpoint",
    "//tests/io/files:scratch",
])
