-- A role and a schema for each service, closed to the others. Safe to repeat.
-- Run it with psql 15 or newer in Housekey's database, as its owner with CREATEROLE, with these in the environment:
-- GATEWAY_PASSWORD, AGENT_PASSWORD, SCHEDULER_PASSWORD, MEMORY_PASSWORD, AUTHD_PASSWORD, SENTINEL_PASSWORD.
-- Where only a superuser may add pgvector, have one run `CREATE EXTENSION vector` there first.
\set ON_ERROR_STOP on
\getenv gateway GATEWAY_PASSWORD
\getenv agent AGENT_PASSWORD
\getenv scheduler SCHEDULER_PASSWORD
\getenv memory MEMORY_PASSWORD
\getenv authd AUTHD_PASSWORD
\getenv sentinel SENTINEL_PASSWORD

CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;
REVOKE CREATE ON SCHEMA public FROM PUBLIC;

SELECT
  CASE WHEN to_regrole('housekey_' || name) IS NULL THEN format('CREATE ROLE %I', 'housekey_' || name) END,
  format('ALTER ROLE %I LOGIN PASSWORD %L', 'housekey_' || name, password),
  -- Only who can act as a role may give it a schema.
  CASE WHEN current_setting('is_superuser') = 'off' THEN format('GRANT %I TO CURRENT_USER', 'housekey_' || name) END,
  format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), 'housekey_' || name),
  format('CREATE SCHEMA IF NOT EXISTS %I AUTHORIZATION %I', name, 'housekey_' || name)
FROM (VALUES
  ('gateway', :'gateway'), ('agent', :'agent'), ('scheduler', :'scheduler'),
  ('memory', :'memory'), ('authd', :'authd'), ('sentinel', :'sentinel')
) AS services (name, password)
\gexec
