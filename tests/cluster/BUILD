load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(
    size = "medium",
    deps = [
        "//client",
        "//tests/cli:checks",
        "//tests/support:graphs",
        "//tests/support:process",
    ],
)
