-- The text columns hold JSON.
alter table generations
    add column sources text not null default '[]',
    add column like_run text,
    add column like_dataset_id uuid,
    -- Every draft has been compared with the examples of this version.
    add column checked_version integer not null default 0,
    -- How many fewer batches than the setting allows may be open, since calls have timed out.
    add column held_back integer not null default 0,
    -- The passage of each open batch, by the batch's number.
    add column batch_passages text not null default '{}',
    add column dropped text not null default '{}',
    add column warnings text not null default '[]';

-- A block and a sketch find the few prompts that could be near duplicates of a new one.
alter table drafts
    add column other_fields text not null default '{}',
    add column passage integer,
    add column block integer,
    add column sketch bigint;

-- The fingerprints are made again, with their sketches, by each dataset's next generation.
truncate prompt_fingerprints, fingerprinted_versions;
alter table prompt_fingerprints add column block integer not null, add column sketch bigint not null;
create index sketches_of_dataset on prompt_fingerprints (dataset_id, block);

-- The parts of a generation's sources. Their text is erased when drafting ends, and their rows when the job does.
create table passages (
    generation_id uuid not null references generations on delete cascade,
    -- Counts through all the sources, from 0.
    id integer not null,
    -- The place of its document among the generation's sources, and its own number in that document.
    source integer not null,
    number integer not null,
    -- Passages are asked about in this order, so that any number of drafts is spread over the sources.
    turn integer not null,
    -- It lies on one page of a PDF, or on these lines of a text.
    page integer,
    first_line integer not null,
    last_line integer not null,
    text text,
    -- The form in which quotations are looked for.
    searchable text,
    examples integer not null default 0,
    fruitless_batches integer not null default 0,
    primary key (generation_id, id)
);

-- The examples that a generation's run failed, worst first. They are named and not copied, so a purge reaches them.
create table failed_examples (
    generation_id uuid not null references generations on delete cascade,
    place integer not null,
    example_id uuid not null,
    valid_from integer not null,
    primary key (generation_id, place)
);
