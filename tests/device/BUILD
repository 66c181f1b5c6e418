load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//device",
    "//tests/kernels/files:scratch",
])
