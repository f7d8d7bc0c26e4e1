# From the top of the checkout: docker build -f deploy/Dockerfile -t forecast-assets .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/forecast UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /source
# The dependencies first, so that a change to the code reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra scale --no-install-project
COPY README.md LICENSE dagster.yaml workspace.yaml ./
COPY forecast_assets forecast_assets
RUN uv sync --frozen --no-dev --extra scale --no-editable

FROM python:3.11-slim
RUN useradd --create-home --uid 1000 forecast
COPY --from=build /opt/forecast /opt/forecast
ENV PATH=/opt/forecast/bin:$PATH FORECAST_HOME=/home/forecast
USER forecast
WORKDIR /home/forecast
VOLUME /home/forecast
EXPOSE 3000
ENTRYPOINT ["forecast"]
# On loopback, like everywhere else. To publish the port, add --host 0.0.0.0 as compose.yaml does.
CMD ["ui"]
