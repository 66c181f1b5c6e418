load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(
    size = "medium",
    deps = [
        "//eager",
        "//server",
    ],
)
