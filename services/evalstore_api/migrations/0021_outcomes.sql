alter table generations
    -- The version of its dataset that it made.
    add column version integer,
    -- Whether a person has put its failure aside. Those that ended before there was a way to do so count as seen.
    add column dismissed boolean not null default false;

update generations set dismissed = true where status in ('failed', 'partial');

update generations set version = made.version
from (
    select dataset_id, (source::json ->> 'generationId')::uuid as id, min(valid_from) as version
    from example_revisions
    where dataset_id in (select dataset_id from generations where created > 0) and valid_from > 0
        and strpos(source, '"generationId"') > 0
    group by 1, 2
) made
where (generations.id, generations.dataset_id) = (made.id, made.dataset_id);

-- The versions that held the example.
alter table purges add column versions int4multirange not null default '{}';
