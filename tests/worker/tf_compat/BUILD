load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//tests/worker:fixture",
    "//worker/tf_compat",
])
