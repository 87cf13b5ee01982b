-- Each example that a copy began with, and the example that it descends from through any number of copies.
-- The origin may be gone: its id still ties its copies together. As for revisions, there is no foreign key.
create table copied_examples (
    dataset_id uuid not null,
    example_id uuid not null,
    origin_id uuid not null,
    primary key (dataset_id, example_id)
);
create index copies_of_example on copied_examples (origin_id);

-- The examples of copies made by 0.1.0 that could not be traced to one older example. A purge finds them by their text.
-- Each is the origin of its own copies, so its row stays when its dataset is deleted.
create table untraced_origins (origin_id uuid primary key);

-- Who purged an example and when. The digests recognise it if it comes again. There is no text here.
create table purges (
    dataset_id uuid not null references datasets on delete cascade,
    id uuid not null,
    example_id uuid not null,
    sequence_number bigint not null,
    purged_by text not null,
    purged_at timestamptz not null default now(),
    digests bytea[] not null,
    primary key (dataset_id, id)
);

-- With the dataset's id in it, a digest cannot be looked up in a table of known texts, or in another dataset.
create function purge_digest(dataset_id uuid, variadic texts text[]) returns bytea
language sql stable parallel safe
return sha256(uuid_send(dataset_id) || array_send(texts));

create function prompt_digest(dataset_id uuid, prompt text) returns bytea
language sql stable parallel safe
return purge_digest(dataset_id, btrim(replace(prompt, e'\r', ''), e' \t\n'));

-- For an example whose prompt others have too, such as one instruction over many contexts.
create function question_digest(r example_revisions) returns bytea
language sql stable parallel safe
return purge_digest(r.dataset_id, r.prompt, r.input, r.context, r.expected_response);

-- Earlier copies recorded only a message, whose dataset may have been renamed or deleted since. So each of their
-- examples is traced by its content and source, to an older dataset's revision, wherever that leaves no doubt.
do $$
declare
    copied record;
begin
    create temporary table earlier_copies on commit drop as
    select dataset_id, created_at, said[1]::bigint as original_version, said[2] as original_name
    from dataset_versions, regexp_match(message, '^Copied from version (\d{1,10}) of (.*)$') as said
    where version = 1 and said is not null;
    if not exists (select from earlier_copies) then
        return;
    end if;

    create temporary table contents on commit drop as
    select *, min(example_id::text) over alike = max(example_id::text) over alike as is_unique
    from (
        select dataset_id, example_id, sequence_number, valid_from, valid_to, sha256(record_send(row(
            prompt, expected_response, key, input, accepted_responses, context, tags, split, metadata, sandbox, source
        ))) as digest
        from example_revisions offset 0
    ) digested
    window alike as (partition by dataset_id, digest);
    create index on contents (dataset_id, valid_from);
    create index on contents (digest, sequence_number);
    create index on contents (digest) where is_unique;
    analyze contents;

    -- Oldest first, so that a copy of a copy finds its parent's origin.
    for copied in select * from earlier_copies order by dataset_id loop
        with traced as (
            select own.example_id, found.*
            from contents own, lateral (
                select bool_or(bundled) as is_public, min(origin) filter (where bundled) as public_origin, coalesce(
                    min(origin) filter (where in_place and is_named and not is_changed),
                    case when count(distinct origin) filter (where in_place and (is_named or is_changed)) = 1
                        and bool_or(bundled or (in_place and is_named))
                        then min(origin) filter (where in_place and (is_named or is_changed)) end,
                    case when count(distinct origin) = 1 then min(origin) end) as origin
                from (
                    select d.bundled, coalesce(parent.origin_id, alike.example_id)::text as origin,
                        alike.sequence_number = own.sequence_number and alike.valid_from <= copied.original_version
                            and copied.original_version < alike.valid_to as in_place,
                        d.name = copied.original_name as is_named,
                        -- A dataset that has not changed since the copy had the name that it has now.
                        d.updated_at > copied.created_at and not d.bundled as is_changed
                    from (
                        select * from contents where digest = own.digest and sequence_number = own.sequence_number
                        -- A deleted copy in between may have moved it. Repeats are told apart only by their numbers.
                        union all select * from contents where digest = own.digest and is_unique and own.is_unique
                    ) alike
                    join datasets d on d.id = alike.dataset_id
                    left join copied_examples parent using (dataset_id, example_id)
                    where d.id < copied.dataset_id
                ) candidates
            ) found
            where own.dataset_id = copied.dataset_id and own.valid_from = 1
        ), untraced as (
            insert into untraced_origins select example_id from traced where origin is null and is_public is not true
        )
        insert into copied_examples select copied.dataset_id, example_id, origin::uuid from traced
        where origin is not null and origin is distinct from public_origin;
    end loop;
end
$$;
