load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "checks",
    testonly = True,
    hdrs = ["checks.h"],
    data = ["counter.pbtxt"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support:process"],
)

cmocka_tests(
    srcs = [
        "inspect_test.c",
        "run_test.c",
        "serve_test.c",
        "silence_test.c",
    ],
    deps = [":checks"],
)

cmocka_tests(
    srcs = [
        "parts_test.c",
        "schedulers_test.c",
    ],
    deps = ["//cli"],
)
