workspace(name = "lfd")

load("//bazel:workspace.bzl", "lfd_workspace")

lfd_workspace()
