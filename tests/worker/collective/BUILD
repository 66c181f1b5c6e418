load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = ["//worker/collective:internals"])
