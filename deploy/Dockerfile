# From the repository's root: docker build -f deploy/Dockerfile -t evalstore .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/evalstore UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# Dependencies first, so that a change to the source does not fetch them again.
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --locked --no-dev --no-install-project --no-build
COPY . .
RUN /opt/uv/bin/uv sync --locked --no-dev --no-editable

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin evalstore
COPY --from=build /opt/evalstore /opt/evalstore
ENV PATH=/opt/evalstore/bin:$PATH PYTHONUNBUFFERED=1 EVAL_HOST=0.0.0.0
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 3000 3001 3002
CMD ["evalstore", "serve", "api"]
