load("//tools:tests.bzl", "cmocka_tests")

cmocka_tests(
    size = "medium",
    deps = [
        "//services/eager",
        "//server",
    ],
)
