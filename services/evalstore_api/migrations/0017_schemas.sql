-- The JSON Schemas that new content must meet. It is JSON text, since jsonb reorders keys.
alter table datasets add column schema text;
