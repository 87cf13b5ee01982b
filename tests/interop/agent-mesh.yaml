# Five agents and the web gateway in one process, on Agent Mesh's built-in broker.
log: {stdout_log_level: WARNING}

shared_config:
  - bucket: &bucket
      type: s3
      bucket_name: ${MESH_BUCKET}
      endpoint_url: ${S3_ENDPOINT_URL}
      region: us-east-1
  - agent: &agent
      namespace: default
      supports_streaming: true
      model: {model: openai/stand-in, api_base: "${MODEL_URL}", api_key: none, num_retries: 0}
      instruction: Do as you are asked.
      session_service: {type: memory, default_behavior: PERSISTENT}
      artifact_service: *bucket
      artifact_handling_mode: reference
      agent_card_publishing: {interval_seconds: 1}
      agent_discovery: {enabled: false}
      inter_agent_communication: {allow_list: [], request_timeout_seconds: 30}
  - gateway: &gateway
      namespace: default
      session_secret_key: only-for-a-local-test
      fastapi_host: 127.0.0.1
      frontend_use_authorization: false

apps:
  - name: orchestrator
    app_base_path: .
    app_module: solace_agent_mesh.agent.sac.app
    broker: {dev_mode: true}
    app_config:
      <<: *agent
      agent_name: OrchestratorAgent
      display_name: Orchestrator
      agent_card: {description: Hands work to the other agents., skills: []}
      agent_discovery: {enabled: true}
      inter_agent_communication: {allow_list: [Reader], request_timeout_seconds: 30}

  - name: reader
    app_base_path: .
    app_module: solace_agent_mesh.agent.sac.app
    broker: {dev_mode: true}
    app_config:
      <<: *agent
      agent_name: Reader
      display_name: Reader
      tools: [{tool_type: builtin-group, group_name: artifact_management}]
      agent_card:
        description: Does sums and reads files.
        skills: [{id: sums, name: Sums, description: Adds two numbers.}]

  - name: quiet
    app_base_path: .
    app_module: solace_agent_mesh.agent.sac.app
    broker: {dev_mode: true}
    app_config:
      <<: *agent
      agent_name: Quiet
      display_name: Quiet
      supports_streaming: false
      tools: [{tool_type: builtin-group, group_name: artifact_management}]
      agent_card: {description: Sends no events., skills: []}

  - name: quiet_outsider
    app_base_path: .
    app_module: solace_agent_mesh.agent.sac.app
    broker: {dev_mode: true}
    app_config:
      <<: *agent
      agent_name: QuietOutsider
      display_name: QuietOutsider
      supports_streaming: false
      artifact_service: {type: memory}
      agent_card: {description: Sends no events and keeps its files to itself., skills: []}

  # Its artifacts are not in the mesh bucket, so no file that is sent by reference reaches it.
  - name: outsider
    app_base_path: .
    app_module: solace_agent_mesh.agent.sac.app
    broker: {dev_mode: true}
    app_config:
      <<: *agent
      agent_name: Outsider
      display_name: Outsider
      artifact_service: {type: memory}
      agent_card: {description: Keeps its files to itself., skills: []}

  - name: gateway
    app_base_path: .
    app_module: solace_agent_mesh.gateway.http_sse.app
    broker: {dev_mode: true}
    app_config:
      <<: *gateway
      fastapi_port: ${GATEWAY_PORT}
      artifact_service: *bucket
      # Without a database, the gateway cannot cancel a task.
      session_service: {type: sql, database_url: "sqlite:///gateway.db"}
