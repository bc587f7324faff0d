# The stock server, with our configuration. It loads any export made without --native.
# From the repository's root:
#
#   docker build -t tfpoint-serving serving
#   docker run --rm -p 127.0.0.1:8500:8500 -p 127.0.0.1:8501:8501 \
#     -v "$PWD/exports/objects:/models/model:ro" tfpoint-serving
#
# The server has no authentication, so publish its ports on loopback only.
ARG SERVING_VERSION=2.20.0
FROM tensorflow/serving:${SERVING_VERSION}

COPY models.config batching.config /config/
USER nobody
ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", \
    "--model_config_file=/config/models.config", "--model_config_file_poll_wait_seconds=10", \
    "--allow_version_labels_for_unavailable_models", \
    "--enable_batching", "--batching_parameters_file=/config/batching.config"]
