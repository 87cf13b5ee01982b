create table tokens (
    id uuid primary key,
    name text not null,
    role text not null,
    secret_hash bytea not null unique,
    created_at timestamptz not null default now()
);

-- Who sent a dead letter with a token from the OIDC provider, which has no row above and soon expires.
create table vouched_senders (
    secret_hash bytea primary key,
    caller text not null,
    expires_at timestamptz not null default now() + interval '24 hours'
);

-- Lets a repeated request be answered without being done again. It holds no example text and no token.
create table receipts (
    caller text not null,
    key_hash bytea not null,
    request_hash bytea not null,
    receipt text not null,
    created_at timestamptz not null default now(),
    primary key (caller, key_hash)
);
create index receipts_by_age on receipts (created_at);

-- Messages that committed with their change, until the broker confirms them.
create table outbox (
    id bigint generated always as identity,
    vhost text not null check (vhost in ('private', 'mesh')),
    routing_key text not null,
    body text not null,
    -- As JSON: the headers that continue the trace of the request that caused it.
    trace_headers text,
    created_at timestamptz not null default now(),
    primary key (vhost, id)
);
