-- With current and ended revisions in one index, a filter read every past revision that had ever matched it.
-- The conditions are written with >= and <>, which imply those of no other index, so a query can name just these.
drop index revisions_by_filter;
create index revisions_by_filter on example_revisions
    using gin (filter_document(dataset_id, metadata, tags) jsonb_path_ops)
    where coalesce(metadata, tags) is not null and valid_to >= 2147483647;
create index ended_revisions_by_filter on example_revisions
    using gin (filter_document(dataset_id, metadata, tags) jsonb_path_ops)
    where coalesce(metadata, tags) is not null and valid_to <> 2147483647;
