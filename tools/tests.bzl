"""Declares a folder's tests."""

def cmocka_tests(deps, data = [], size = "small", srcs = None):
    """Makes one test of each `*_test.c` in the calling package, or of each of `srcs`."""
    for source in srcs or native.glob(["*_test.c"]):
        native.cc_test(
            name = source[:-len(".c")],
            size = size,
            srcs = [source],
            copts = ["-O0"],
            data = data,
            deps = deps + ["//tests/support"],
        )
