load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//kernels/common",
    "//third_party:gif",
    "//third_party:jpeg",
    "//third_party:png",
])
