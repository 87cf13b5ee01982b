create table projects (
    name text collate "C" primary key,
    -- The most bytes that the files of all its datasets may have.
    artifact_bytes_limit bigint,
    created_at timestamptz not null default now()
);
-- The variables that hold a project's keys have its name in capitals, with _ for -.
create unique index project_name_taken on projects (upper(replace(name, '-', '_')));
insert into projects (name) values ('default');

alter table datasets
    add column project text collate "C" not null default 'default' references projects,
    drop constraint dataset_name_taken,
    add constraint dataset_name_taken unique (name, project);
create index datasets_of_project on datasets (project, id);

alter table agents
    add column project text collate "C" not null default 'default' references projects,
    drop constraint agents_pkey,
    add primary key (project, name);

-- A run of a bundled dataset belongs to the project that started it, and a generation may have no dataset.
alter table runs add column project text collate "C" not null default 'default' references projects;
create index runs_of_project on runs (project, id);
alter table generations add column project text collate "C" not null default 'default' references projects;
create index generations_of_project on generations (project, id);

-- With no project, a token's role holds in all of them, and a dead letter is for the server's admins.
alter table tokens
    add column project text collate "C" references projects,
    add column expires_at timestamptz,
    add column last_used_at timestamptz;
alter table dead_letters add column project text collate "C";

-- Who did what. An entry outlives its project, and has none if it concerns the whole server.
create table audit_entries (
    id uuid primary key,
    project text collate "C",
    at timestamptz not null default now(),
    caller text not null,
    caller_id text not null,
    action text not null,
    -- As JSON: ids and names, and never an example's text.
    subject text not null,
    -- Set where only the first of many like calls is recorded.
    once text
);
create index audit_of_project on audit_entries (project, id);
create unique index audit_once on audit_entries (once) where once is not null;
