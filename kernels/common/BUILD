load("//kernels:family.bzl", "kernel_family")

kernel_family()

# For message_output.h.
alias(
    name = "for_services",
    actual = ":common",
    visibility = ["//global_rendezvous:__pkg__"],
)
