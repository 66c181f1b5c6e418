load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//io/checkpoint",
    "//kernels/common",
    "//io/files",
    "//kernels/queues",
    "//kernels/strings",
])
