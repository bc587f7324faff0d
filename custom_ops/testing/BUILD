# The server's loader, without our ops and with them. tests/serving/test_loader.py runs both.

cc_library(
    name = "load_saved_model",
    srcs = ["load_saved_model.cc"],
    copts = ["-O0"],
    deps = ["@org_tensorflow//tensorflow/cc/saved_model:loader"],
)

cc_binary(
    name = "load_stock",
    deps = [":load_saved_model"],
)

cc_binary(
    name = "load_native",
    deps = [
        ":load_saved_model",
        "//:ops",
    ],
)
