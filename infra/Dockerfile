# The image of a "lambda-image" queue, or of one with an image_uri. Its base needs Python 3.12 or later, with pip.
# RUN steps run code of the project's `architecture`. On an x86_64 machine the default, arm64, fails with
# "exec format error" unless QEMU is set up. Docker Desktop has it. On Linux, install qemu-user-static, and in GitHub
# Actions, use docker/setup-qemu-action. Or set architecture = "x86_64" in stillair.toml.
ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}

# Add system packages here. `stillair update` keeps your lines.

ARG REQUIREMENTS
WORKDIR /project
COPY shared shared
COPY infra/build.py infra/
# Copy here too any file that your requirements include.
COPY ${REQUIREMENTS} ${REQUIREMENTS}
RUN python3 infra/build.py /opt --requirements "${REQUIREMENTS}"

ARG FUNCTION
COPY functions/${FUNCTION}/ /var/task/
ENV PYTHONPATH=/opt/python PYTHONUNBUFFERED=1 PATH=/opt/bin:${PATH}
WORKDIR /var/task
