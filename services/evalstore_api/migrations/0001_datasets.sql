-- Starts every S3 key, so that two installations can share a bucket.
create table installation (id uuid primary key);
insert into installation values (gen_random_uuid());

create table datasets (
    id uuid primary key,
    name text not null constraint dataset_name_taken unique,
    description text,
    category text not null,
    target_type text not null,
    version integer not null default 0,
    example_count integer not null default 0,
    last_sequence_number bigint not null default 0,
    -- Every field that any revision has filled. An export need not look for the others.
    used_fields text[] not null default '{}',
    artifact_bytes bigint not null default 0 check (artifact_bytes >= 0),
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    -- The manifest that last applied this dataset's config, and the version that its examples then had.
    managed_by text,
    applied_version integer,
    -- A bundled dataset ships with evalstore, and only a starting server changes it.
    bundled boolean not null default false
);

-- Every bundled file that has been loaded. None is loaded twice, so an older replica cannot undo a newer one's.
create table bundled_loads (digest bytea primary key);

create table dataset_versions (
    dataset_id uuid not null references datasets on delete cascade,
    version integer not null,
    created_at timestamptz not null,
    created_by text not null,
    message text,
    added integer not null default 0,
    changed integer not null default 0,
    moved integer not null default 0,
    removed integer not null default 0,
    example_count integer not null default 0,
    last_sequence_number bigint not null default 0,
    redacted boolean not null default false,
    primary key (dataset_id, version)
);

-- The file that the dataset's version is known to match, and what importing it again would report.
create table last_imports (
    dataset_id uuid primary key references datasets on delete cascade,
    version integer not null,
    fingerprint bytea not null,
    result text not null
);

-- A revision belongs to the versions from valid_from up to, but not including, valid_to.
-- The current one ends at 2147483647. Structured fields are JSON text, since jsonb reorders keys.
-- There are no foreign keys, whose triggers would double the time of an import: the dataset's lock
-- guards these rows. The columns are in the order of the Revision tuple.
create table example_revisions (
    sequence_number bigint not null,
    prompt text not null,
    expected_response text,
    key text collate "C",
    input text,
    accepted_responses text,
    context text,
    tags text,
    split text,
    metadata text,
    sandbox text,
    example_id uuid not null,
    dataset_id uuid not null,
    valid_from integer not null,
    source text not null,
    input_artifact_id uuid,
    expected_artifact_id uuid,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    valid_to integer not null default 2147483647,
    primary key (example_id, valid_from)
);

create function revision_bytes(r example_revisions) returns integer
language sql immutable parallel safe
return octet_length(r.prompt) + coalesce(octet_length(r.expected_response), 0)
    + coalesce(octet_length(r.key), 0) + coalesce(octet_length(r.input), 0)
    + coalesce(octet_length(r.accepted_responses), 0) + coalesce(octet_length(r.context), 0)
    + coalesce(octet_length(r.tags), 0) + coalesce(octet_length(r.split), 0)
    + coalesce(octet_length(r.metadata), 0) + coalesce(octet_length(r.sandbox), 0);

create function same_content(a example_revisions, b example_revisions) returns boolean
language sql immutable parallel safe
return (a.prompt, a.expected_response, a.key, a.input, a.accepted_responses, a.context, a.tags, a.split,
        a.metadata, a.sandbox, a.input_artifact_id, a.expected_artifact_id)
    is not distinct from
       (b.prompt, b.expected_response, b.key, b.input, b.accepted_responses, b.context, b.tags, b.split,
        b.metadata, b.sandbox, b.input_artifact_id, b.expected_artifact_id);

-- What filters match. With the dataset's id as its root, one index look-up finds one dataset's matches.
create function filter_document(dataset_id uuid, metadata text, tags text) returns jsonb
language sql immutable parallel safe
return ('{"' || dataset_id::text || '":{"m":' || coalesce(metadata, '{}')
    || coalesce(',"t":' || tags, '') || '}}')::jsonb;

-- Statistics are stale straight after an import, so plans must not depend on them. Each index is therefore
-- partial, even where its condition always holds, and only the queries meant to use it state that condition.
create index revisions_in_order on example_revisions (dataset_id, sequence_number, valid_from, valid_to)
    where sequence_number > 0;
create index revisions_by_start on example_revisions (dataset_id, valid_from) where valid_from > 0;
create index revisions_by_end on example_revisions (dataset_id, valid_to) where valid_to < 2147483647;
create unique index example_key_taken on example_revisions (dataset_id, key)
    where key is not null and valid_to = 2147483647;
create index revisions_by_filter on example_revisions
    using gin (filter_document(dataset_id, metadata, tags) jsonb_path_ops)
    where coalesce(metadata, tags) is not null;

-- A deleted release keeps its row, because its name may only ever name this version.
create table releases (
    dataset_id uuid not null references datasets on delete cascade,
    name text collate "C" not null,
    version integer not null,
    created_at timestamptz not null default now(),
    created_by text not null,
    deleted boolean not null default false,
    primary key (dataset_id, name)
);
