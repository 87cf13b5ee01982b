# From the repository's root: docker build -f deploy/Dockerfile -t evalstore .
FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends binutils \
    && python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/evalstore UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src

# Dependencies first, so that a change to the source does not fetch them again.
# py-rattler only installs the servers of `evalstore up`.
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --locked --no-dev --no-install-project --no-install-package py-rattler --no-build
# evalstore uses Arrow only for Parquet, and no AWS service but S3 and those that give out credentials.
# The libraries that a wheel bundles in NAME.libs have been patched, and may not load once stripped.
RUN cd /opt/evalstore/lib/python3.11/site-packages \
    && rm -rf pyarrow/include pyarrow/src pyarrow/libarrow_python*.so pyarrow/libarrow_python*.0.0 \
        pyarrow/*flight* pyarrow/*azure* pyarrow/*gcs* pyarrow/*s3* \
    && find botocore/data boto3/data -mindepth 1 -maxdepth 1 -type d \
        ! -name s3 ! -name sts ! -name 'sso*' ! -name signin -exec rm -r {} + \
    && find numpy pyarrow -type d -name tests -prune -exec rm -r {} + \
    && find . -type f \( -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.pyi' -o -name '*.pyx' \) -delete \
    && find . -type f \( -name '*.so' -o -name '*.so.*' \) ! -path '*.libs/*' -exec strip --strip-unneeded {} + \
    && python -m compileall -q -j 0 .

COPY . .
RUN /opt/uv/bin/uv pip install --python /opt/evalstore --no-deps --compile-bytecode .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin evalstore
COPY --from=build /opt/evalstore /opt/evalstore
ENV PATH=/opt/evalstore/bin:$PATH PYTHONUNBUFFERED=1 EVAL_HOST=0.0.0.0
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 3000 3001 3002
CMD ["evalstore", "serve", "api"]
