-- The texts that the paths lead to in stored JSON, for a search.
create function json_texts(stored text, variadic paths jsonpath[]) returns setof text
language sql immutable parallel safe strict rows 2
begin atomic
    select item #>> '{}'
    from (select stored::jsonb as document offset 0) parsed, unnest(paths) as path,
        jsonb_path_query(document, path) as found, jsonb_path_query(found, '$ ? (@.type() == "string")') as item;
end;

-- All are JSON. A transcript is stored only if it is more than the example and the answers.
alter table trials add column tool_calls text, add column follow_ups text, add column transcript text;

-- An example that uses none of the later fields keeps its digest, so the digests of earlier purges still match.
create or replace function question_digest(r example_revisions) returns bytea
language sql stable parallel safe
return case
    when coalesce(r.choices, r.tools, r.follow_ups, r.expected_tool_calls, r.assertions) is null
    then purge_digest(r.dataset_id, r.prompt, r.input, r.context, r.expected_response)
    else purge_digest(r.dataset_id, r.prompt, r.input, r.context, r.expected_response,
        r.choices, r.tools, r.follow_ups, r.expected_tool_calls, r.assertions)
end;
