"""Declares a folder of kernels."""

def kernel_family(deps = [], copts = [], **attrs):
    """Makes a library of the calling package's C files, named after the folder."""
    native.cc_library(
        name = native.package_name().split("/")[-1],
        srcs = native.glob(["*.c"]),
        hdrs = native.glob(["*.h"]),
        textual_hdrs = native.glob(["*.inc"]),
        copts = ["-fwrapv", "-fno-math-errno"] + copts,
        visibility = ["//kernels:__subpackages__", "//tests:__subpackages__"],
        deps = ["//executor:kernel"] + deps,
        **attrs
    )
