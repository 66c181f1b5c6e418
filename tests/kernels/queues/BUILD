load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "rig",
    testonly = True,
    srcs = ["rig.c"],
    hdrs = ["rig.h"],
    deps = [
        "//kernels/queues",
        "//tests/support",
    ],
)

cmocka_tests(deps = [":rig"])
