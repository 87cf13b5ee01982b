alter table trials
    add column reasoning text,
    add column input_tokens bigint,
    add column output_tokens bigint,
    add column cut_off boolean not null default false,
    add column refused boolean not null default false;

alter table runs
    -- The failed trials that have no score.
    add column unmeasured integer not null default 0,
    add column base_branch text,
    add column gate_failures text[] not null default '{}',
    -- These three are JSON.
    add column labels text not null default '{}',
    add column gates text not null default '{}',
    add column anchors text not null default '{}';

update runs set unmeasured = (
    select count(*) from trials
    where run_id = runs.id and sequence_number > 0 and error_code is not null and array_remove(scores, null) = '{}'
) where failed > 0;

-- Earlier runs scored an unreachable agent as zero. They keep those scores, but such a run is no baseline.
update runs set is_sound = false, baseline_since = null
where accepted_at is null and (
    not is_sound
    or not exists (select from jsonb_each(tallies::jsonb) where (value ->> 'scored')::int > 0)
    or failed > 0 and 0.05 * total < unmeasured + (
        select count(*) from trials
        where run_id = runs.id and sequence_number > 0 and error_code = 'AGENT_UNREACHABLE'
            and array_remove(scores, null) <> '{}')
    or exists (
        select from jsonb_each(tallies::jsonb)
        where (value ->> 'errors')::int - unmeasured
            > 0.05 * ((value ->> 'errors')::int - unmeasured + (value ->> 'scored')::int))
);

-- A selection, written so that the order in which things were named does not count.
create function unordered(document jsonb) returns jsonb language plpgsql immutable as $$
begin
    return case jsonb_typeof(document)
        when 'object' then (select jsonb_object_agg(key, unordered(value)) from jsonb_each(document))
        when 'array' then (select jsonb_agg(distinct value order by value) from jsonb_array_elements(document))
        else jsonb_build_array(document)
    end;
end $$;

-- The evaluators, the judge and the rubric no longer tell one series from another. jsonb cannot hold a NUL.
create function run_series(dataset_id uuid, agent text, selection text) returns uuid language sql stable
return encode(substr(sha256(convert_to(
    jsonb_build_array(dataset_id, agent, unordered(replace(selection, '\u0000', '\ufffd')::jsonb))::text, 'UTF8'
)), 1, 16), 'hex')::uuid;

update runs set series = run_series(dataset_id, target_agent, selection);
drop index baselines_of_series;
create index runs_of_series on runs (series);

-- The open alerts. Each belongs to the latest run that regressed. The base branch is the empty text.
create table alerts (
    series uuid not null,
    branch text not null,
    run_id uuid not null unique references runs on delete cascade,
    version integer not null,
    evaluators text[] not null,
    primary key (series, branch)
);
insert into alerts
select distinct on (series) series, '', id, version,
    array(select key from jsonb_each(differences::jsonb) where (value ->> 'regressed')::boolean)
from runs where has_open_alert order by series, finished_at desc;
alter table runs drop column has_open_alert;
