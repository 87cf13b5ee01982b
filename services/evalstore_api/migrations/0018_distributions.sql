-- Counting a run's errors reads only the trials that have one.
create index trials_with_errors on trials (run_id) where coalesce(error_code, score_errors) is not null;

-- Each tally gains the number of trials in each tenth of the range of scores, and of those at exactly 1.
update runs set totals = (
    select json_object_agg(key, case when key <> 'tallies' then value else (
        select json_object_agg(name, tally::jsonb || jsonb_build_object('distribution', (
            select jsonb_agg(coalesce(count, 0) order by bin) from generate_series(0, 10) as bin left join (
                select width_bucket(scores[place], '{0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1}'::float8[]) as bin, count(*)
                from trials where run_id = runs.id and sequence_number > 0 group by 1
            ) counted using (bin))) order by place)
        from json_each(value) with ordinality as tallies (name, tally, place)) end)
    from json_each(totals::json));
