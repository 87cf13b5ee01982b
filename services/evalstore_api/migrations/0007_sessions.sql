-- Browsers that have signed in, and sign-in links that nobody has used yet.
create table sessions (
    secret_hash bytea primary key,
    -- Both null for EVAL_ADMIN_TOKEN.
    token_id uuid references tokens on delete cascade,
    -- As JSON: the caller that a token from the OIDC provider stood for.
    vouched_caller text,
    expires_at timestamptz not null
);
create index sessions_by_token on sessions (token_id);
create index sessions_by_expiry on sessions (expires_at);
