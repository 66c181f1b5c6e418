load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "faults",
    testonly = True,
    srcs = [
        "faults.c",
        "relay.c",
    ],
    hdrs = [
        "faults.h",
        "relay.h",
    ],
    copts = ["-O0"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//rpc/link",
        "//tests/support:graphs",
        "//tests/support:process",
    ],
)

cmocka_tests(
    size = "medium",
    deps = [
        ":faults",
        "//api",
        "//io/files",
        "//tests/cli:checks",
        "//tests/support:graphs",
        "//tests/support:mock_master",
        "//tests/support:process",
    ],
)
