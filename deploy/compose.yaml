# evalstore and its servers on one host. docs/topics/containers.md explains it.
#
#   deploy/compose/make-secrets
#   docker compose -f deploy/compose.yaml up --build --wait
name: evalstore

x-container: &container
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# No server has a health check: each process waits for what it needs, and is healthy when that answers.
x-process: &process
  <<: *container
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - >-
        import http.client, os;
        probe = http.client.HTTPConnection("127.0.0.1", int(os.environ["EVAL_PORT"]));
        probe.request("GET", "/readyz");
        raise SystemExit(probe.getresponse().status != 200)
    interval: 5s
    timeout: 5s
    start_period: 2m

x-values:
  - &amqp-url amqp://evalstore:${RABBITMQ_PASSWORD:?run deploy/compose/make-secrets}@rabbitmq:5672/evalstore
  - &mesh-amqp-url amqp://evalstore:${RABBITMQ_PASSWORD:?run deploy/compose/make-secrets}@rabbitmq:5672/mesh
  - &data-bucket evalstore-data
  - &mesh-bucket evalstore-mesh

services:
  api:
    <<: *process
    command: [evalstore, serve, api]
    env_file: [{path: api.env, required: false}]
    environment:
      EVAL_PORT: "3000"
      EVAL_ADMIN_TOKEN: ${ADMIN_TOKEN:?run deploy/compose/make-secrets}
      EVAL_DATABASE_URL: postgresql://evalstore:${POSTGRES_PASSWORD:?run deploy/compose/make-secrets}@postgres:5432/evalstore
      EVAL_AMQP_URL: *amqp-url
      EVAL_MESH_AMQP_URL: *mesh-amqp-url
      EVAL_MESH_BUCKET_NAME: *mesh-bucket
    ports: ["127.0.0.1:${API_PORT:-3000}:3000"]
    # On disk, since an upload of 2 GB is spooled here.
    volumes: [/tmp]
    networks: [default, database]
    depends_on: [postgres, rabbitmq]

  artifacts:
    <<: *process
    command: [evalstore, serve, artifacts]
    env_file: [{path: artifacts.env, required: false}]
    environment:
      EVAL_PORT: "3001"
      EVAL_AMQP_URL: *amqp-url
      EVAL_S3_ENDPOINT_URL: http://s3:3900
      EVAL_DATA_BUCKET_NAME: *data-bucket
      EVAL_MESH_BUCKET_NAME: *mesh-bucket
      AWS_ACCESS_KEY_ID: &s3-key-id ${S3_KEY_ID:?run deploy/compose/make-secrets}
      AWS_SECRET_ACCESS_KEY: &s3-secret ${S3_SECRET:?run deploy/compose/make-secrets}
      AWS_DEFAULT_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
    tmpfs: [/tmp]
    depends_on:
      rabbitmq: {condition: service_started}
      s3-set-up: {condition: service_completed_successfully}

  worker:
    <<: *process
    command: [evalstore, serve, worker]
    env_file: [{path: worker.env, required: false}]
    environment:
      EVAL_PORT: "3002"
      EVAL_AMQP_URL: *amqp-url
      EVAL_MESH_AMQP_URL: *mesh-amqp-url
    tmpfs: [/tmp]
    depends_on: [rabbitmq]

  postgres:
    image: postgres:18
    restart: unless-stopped
    stop_grace_period: 40s
    command:
      - postgres
      - --shared_buffers=256MB
      - --work_mem=32MB
      - --maintenance_work_mem=256MB
      - --max_wal_size=2GB
      # An error's detail and its statement can both quote an example.
      - --log_error_verbosity=terse
      - --log_min_error_statement=panic
    environment:
      POSTGRES_USER: evalstore
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/make-secrets}
      # No upgrade of the image's C library can change this locale's order.
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale-provider=builtin --builtin-locale=PG_UNICODE_FAST
    shm_size: 512mb
    volumes: ["postgres:/var/lib/postgresql"]
    networks: [database]

  rabbitmq:
    image: rabbitmq:4.2
    restart: unless-stopped
    stop_grace_period: 40s
    environment:
      # Its data is filed under this name, and Erlang's own ports stay inside the container.
      RABBITMQ_NODENAME: rabbit@localhost
      ERL_EPMD_ADDRESS: 127.0.0.1
      RABBITMQ_SERVER_START_ARGS: -run file eval /etc/rabbitmq/mend_queues.erl
    configs:
      - {source: rabbitmq, target: /etc/rabbitmq/conf.d/50-evalstore.conf}
      - {source: rabbitmq-definitions, target: /etc/rabbitmq/definitions.json}
      - {source: rabbitmq-mend-queues, target: /etc/rabbitmq/mend_queues.erl}
    ports: ["127.0.0.1:${AMQP_PORT:-5672}:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]

  s3:
    image: dxflrs/garage:v2.2.0
    restart: unless-stopped
    command: [/garage, server]
    environment:
      GARAGE_RPC_SECRET: ${GARAGE_RPC_SECRET:?run deploy/compose/make-secrets}
      GARAGE_ADMIN_TOKEN: &garage-admin-token ${GARAGE_ADMIN_TOKEN:?run deploy/compose/make-secrets}
      # At its usual level Garage logs every request's URL, signature and all.
      RUST_LOG: warn
    configs: [{source: garage, target: /etc/garage.toml}]
    # The same number inside and out, since presigned URLs name it.
    ports: ["127.0.0.1:3900:3900"]
    volumes: ["s3:/var/lib/garage"]

  # Garage's image has no shell to do this in.
  s3-set-up:
    <<: *container
    command: [python, /etc/set_up_garage.py]
    environment:
      GARAGE_ADMIN_URL: http://s3:3903
      GARAGE_ADMIN_TOKEN: *garage-admin-token
      DATA_BUCKET: *data-bucket
      MESH_BUCKET: *mesh-bucket
      S3_KEY_ID: *s3-key-id
      S3_SECRET: *s3-secret
      MESH_S3_KEY_ID: ${MESH_S3_KEY_ID:?run deploy/compose/make-secrets}
      MESH_S3_SECRET: ${MESH_S3_SECRET:?run deploy/compose/make-secrets}
    configs: [{source: set-up-garage, target: /etc/set_up_garage.py}]
    depends_on: [s3]

networks:
  database: {internal: true}

volumes:
  postgres:
  rabbitmq:
  s3:

configs:
  set-up-garage: {file: compose/set_up_garage.py}
  rabbitmq-mend-queues: {file: evalstore_local/mend_queues.erl}

  garage:
    content: |
      metadata_dir = "/var/lib/garage/meta"
      data_dir = "/var/lib/garage/blocks"
      db_engine = "sqlite"
      replication_factor = 1
      metadata_fsync = true
      data_fsync = true
      rpc_bind_addr = "127.0.0.1:3901"
      rpc_public_addr = "127.0.0.1:3901"

      [s3_api]
      s3_region = "us-east-1"
      api_bind_addr = "0.0.0.0:3900"

      [admin]
      api_bind_addr = "0.0.0.0:3903"

  rabbitmq:
    content: |
      listeners.tcp.1 = 0.0.0.0:5672
      distribution.listener.interface = 127.0.0.1
      definitions.import_backend = local_filesystem
      definitions.local.path = /etc/rabbitmq/definitions.json

  # A mesh service sends commands and subscribes to events. It can neither read commands nor forge events.
  rabbitmq-definitions:
    content: |
      {
        "vhosts": [{"name": "evalstore"}, {"name": "mesh"}],
        "users": [
          {"name": "evalstore", "password": "${RABBITMQ_PASSWORD:?run deploy/compose/make-secrets}", "tags": []},
          {"name": "mesh", "password": "${MESH_PASSWORD:?run deploy/compose/make-secrets}", "tags": []}
        ],
        "permissions": [
          {"user": "evalstore", "vhost": "evalstore", "configure": ".*", "write": ".*", "read": ".*"},
          {"user": "evalstore", "vhost": "mesh", "configure": ".*", "write": ".*", "read": ".*"},
          {
            "user": "mesh",
            "vhost": "mesh",
            "configure": "^(?!evalstore\\.|mesh$$|amq\\.(?!gen-)).+$$",
            "write": "^(evalstore\\.commands|mesh|(?!evalstore\\.|mesh$$|amq\\.(?!gen-)).+)$$",
            "read": "^(evalstore\\.events|mesh|(?!evalstore\\.|mesh$$|amq\\.(?!gen-)).+)$$"
          }
        ]
      }
