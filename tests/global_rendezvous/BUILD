load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = ["//global_rendezvous:internals"])
