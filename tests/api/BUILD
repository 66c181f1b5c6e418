load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "checks",
    testonly = True,
    hdrs = glob(["*.h"]),
    deps = [
        "//api",
        "//tests/cluster:faults",
        "//tests/support:process",
    ],
)

cmocka_tests(deps = [":checks"])

# Only compiled here, for the linter's sake.
cc_library(
    name = "host",
    srcs = ["host.c"],
    deps = ["//include:tryst"],
)

sh_test(
    name = "shared_library_test",
    size = "small",
    srcs = ["shared_library_test.sh"],
    data = [
        "host.c",
        "//:libtryst.so",
        "//:tryst.pc",
        "//examples/library:fit.c",
        "//include:tryst/plugin.h",
        "//include:tryst/tryst.h",
    ],
    tags = ["unsanitized"],
)
