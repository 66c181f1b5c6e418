load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(deps = [
    "//io/s3",
    "//tests/io/files:scratch",
])
