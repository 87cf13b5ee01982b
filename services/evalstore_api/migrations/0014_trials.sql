-- Runs are now paired by comparing the revisions that their trials used.
alter table trials
    drop column digest,
    drop constraint trials_pkey,
    add column id uuid not null default gen_random_uuid(),
    add column repeat smallint not null default 1,
    add column measured boolean not null default true,
    add column cost double precision,
    alter column judge_reason type text
        using case when judge_reason is not null then json_build_object('llm_judge', judge_reason)::text end,
    add primary key (example_id, run_id, repeat);
alter table trials rename column judge_reason to score_reasons;
update trials set measured = false where error_code is not null and array_remove(scores, null) = '{}';
drop index trials_in_order;
create index trials_in_order on trials (run_id, sequence_number, repeat) where sequence_number > 0;

alter table runs
    -- Null for an external run.
    alter column target drop not null,
    add column model text,
    add column is_priced boolean not null default false,
    add column repeats integer not null default 1,
    add column shuffle_choices boolean not null default false,
    add column seed integer not null default 0,
    add column misfits text[] not null default '{}',
    add column names_baseline boolean not null default false,
    -- When the run first completed. A retry or a rescore leaves it, and so the run's place in its series.
    add column completed_at timestamptz,
    -- These five are JSON. The judges are by name, as they were registered when they joined the run.
    add column definitions text,
    add column judges text,
    add column totals text,
    add column dispatch text,
    add column latency_ms text not null default 'null';

update runs set
    model = target::json ->> 'model',
    names_baseline = baseline is not null,
    completed_at = case when status like 'completed%' then finished_at end,
    due_at = null,
    judges = coalesce(
        (select json_build_object(judge::json ->> 'name', judge::json)::text where judge <> 'null'), '{}'),
    definitions = (
        select json_agg(json_strip_nulls(json_build_object(
            'name', name,
            'judgeAgent', case when name = 'llm_judge' then judge::json ->> 'name' end,
            'rubric', case when name = 'llm_judge' then rubric end)) order by place)
        from unnest(evaluators) with ordinality as evaluator (name, place)),
    totals = json_build_object('succeeded', succeeded, 'failed', failed, 'unmeasured', unmeasured, 'tallies', (
        select json_object_agg(name, tallies::jsonb -> name || jsonb_build_object(
            'examples', tallies::jsonb -> name -> 'scored',
            'squares', (
                select coalesce(sum(scores[place] * scores[place]), 0) from trials
                where run_id = runs.id and sequence_number > 0)) order by place)
        from unnest(evaluators) with ordinality as evaluator (name, place))),
    latency_ms = coalesce((
        select json_build_object('p50', cuts[1], 'p90', cuts[2], 'p95', cuts[3], 'p99', cuts[4])::text
        from (
            select percentile_disc(array[0.5, 0.9, 0.95, 0.99]) within group (order by latency_ms) as cuts
            from trials where run_id = runs.id and sequence_number > 0 and measured
        ) measured where cuts is not null and finished_at is not null), 'null'),
    dispatch = case when finished_at is null
        then json_build_object('unassigned', total - succeeded - failed, 'slots', 1, 'last_slot', 1)::text
        else '{}' end;

alter table runs
    alter column definitions set not null,
    alter column judges set not null,
    alter column totals set not null,
    alter column dispatch set not null,
    drop column evaluators,
    drop column judge,
    drop column rubric,
    drop column tallies,
    drop column succeeded,
    drop column failed,
    drop column unmeasured,
    drop column reached,
    drop column open_trials,
    drop column held_until;
-- due_at is now when an external run counts as abandoned.
drop index runs_by_due_time;
create index runs_under_way on runs (id) where finished_at is null;

-- A run has a slot for each trial that it may have open at once. A worker takes a slot, and is given trials in it.
create table run_slots (
    run_id uuid not null references runs on delete cascade,
    number integer not null,
    -- When its message or its trial is overdue.
    due_at timestamptz not null,
    sendings integer not null default 0,
    sent_at timestamptz,
    silences integer not null default 0,
    is_deferred boolean not null default false,
    -- These three are set while a worker has the slot.
    taken_sending integer,
    delivery uuid,
    taken_at timestamptz,
    -- The rest is of its open trial, if it has one.
    trial_id uuid,
    example_id uuid,
    repeat smallint,
    sequence_number bigint,
    valid_from integer,
    bytes bigint,
    is_answered boolean,
    starts integer not null default 0,
    primary key (run_id, number)
) with (fillfactor = 30);

-- A run that is under way goes on from here, and asks again for the trials that were open.
insert into run_slots (run_id, number, due_at) select id, 1, now() from runs where finished_at is null;

alter table staged_copies rename column example_id to trial_id;
update staged_copies set run_id = null, trial_id = null, due_at = now() where run_id is not null;

-- For each agent with a limit on requests per minute, the earliest time for its next one.
create table agent_pacing (name text primary key, next_at timestamptz not null);
