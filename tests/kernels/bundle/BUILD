load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//kernels/bundle",
    "//tests/kernels/files:scratch",
])
