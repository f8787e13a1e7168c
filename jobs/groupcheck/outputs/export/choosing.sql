-- An entity is known by its first row. A record that the run did not see is an entity of its own.
CREATE TABLE members AS
WITH keyed AS (
    SELECT *, entity_id IS NULL AS is_new, coalesce(entity_id, record_id, chr(0) || row) AS key FROM placed
), firsts AS (
    SELECT is_new, key, min(row) AS entity FROM keyed GROUP BY is_new, key
), records AS (
    SELECT record_id, min(row) AS record FROM placed GROUP BY record_id
)
SELECT
    row, entity, entity_id,
    coalesce(record, row) AS record,  -- the repeats of a record share this
    row_number() OVER (ORDER BY record_id, row) AS turn  -- the lower one wins a tie
FROM keyed JOIN firsts USING (is_new, key) LEFT JOIN records USING (record_id);

CREATE TABLE ages AS
SELECT row, dense_rank() OVER (ORDER BY newness NULLS FIRST) AS newness FROM recency;

-- A real value beats a placeholder, which beats an empty cell. Then the rule decides, and then the turn.
-- The three make one number, because DuckDB can spill only an aggregate of fixed size.
CREATE MACRO strength(standing, merit, turn) AS
    (standing::HUGEINT << 100) + (coalesce(merit, 0)::HUGEINT << 50) - turn;

CREATE TABLE chosen AS
WITH entries AS NOT MATERIALIZED (
    SELECT * FROM cells JOIN rules USING (place) JOIN members USING (row)
), candidates AS (
    SELECT entity, place, arg_min(row, turn) AS row, strength(standing, count(DISTINCT record), min(turn)) AS strength
    FROM entries WHERE rule = 'commonest' GROUP BY entity, place, standing, value
    UNION ALL
    SELECT entity, place, row, strength(standing, length, turn) FROM entries WHERE rule = 'longest'
    UNION ALL
    SELECT entity, place, row, strength(standing, newness, turn) FROM entries JOIN ages USING (row) WHERE rule = 'newest'
    UNION ALL
    SELECT entity, place, row, strength(0, 0, turn) FROM entries WHERE rule = 'smallest id'
)
SELECT entity, place, arg_max(row, strength) AS row FROM candidates GROUP BY entity, place ORDER BY entity;
