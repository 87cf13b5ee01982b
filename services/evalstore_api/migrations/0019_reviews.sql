create index trials_by_id on trials (id);

-- One person's verdict on one trial, for one of its run's evaluators. Only a measured trial has any, and its answer
-- never changes. The evaluator's own score stays in the trial.
create table reviews (
    id uuid not null,
    run_id uuid not null references runs on delete cascade,
    trial_id uuid not null,
    example_id uuid not null,
    repeat smallint not null,
    evaluator text collate "C" not null,
    reviewer_id text collate "C" not null,
    reviewer text not null,
    value double precision not null,
    reason text,
    revised boolean not null default false,
    reviewed_at timestamptz not null default now(),
    primary key (run_id, id)
);
create unique index one_review_each on reviews (example_id, trial_id, evaluator, reviewer_id);

-- A finding of a dataset's health that a person has set aside. It holds while the example is as in that revision.
-- Projects share the bundled datasets, and each has its own runs of them.
create table dismissed_findings (
    dataset_id uuid not null references datasets on delete cascade,
    project text collate "C" not null references projects on delete cascade,
    example_id uuid not null,
    kind text not null,
    valid_from integer not null,
    primary key (dataset_id, project, example_id, kind)
);
