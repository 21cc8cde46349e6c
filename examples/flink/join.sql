-- Pairs predictions with their labels, into a topic that `streameval run` or `tally` reads.
--
--   sql-client.sh --jar flink-sql-connector-kafka-5.0.0-2.2.jar --file join.sql
--
-- The lines to change are marked EDIT. docs/flink.md has the rules.
-- The SQL client ends a statement only where nothing follows the semicolon, not even a comment.

SET 'pipeline.name' = 'streameval-join';
SET 'state.backend.type' = 'rocksdb';
SET 'execution.checkpointing.dir' = 'file:///var/lib/flink/checkpoints'  -- EDIT checkpoints
;
SET 'execution.checkpointing.interval' = '5 s';
SET 'execution.checkpointing.incremental' = 'true';
SET 'execution.checkpointing.externalized-checkpoint-retention' = 'RETAIN_ON_CANCELLATION';
-- How long an id is remembered, by the wall clock, so that its repeats are dropped.
SET 'table.exec.state.ttl' = '21 d'  -- EDIT horizon: three times as long
;


-- The topics. Ids and labels are read as text, whether they are text, numbers or booleans.

CREATE TEMPORARY TABLE cluster (
  place_topic STRING METADATA FROM 'topic' VIRTUAL,
  place_partition INT METADATA FROM 'partition' VIRTUAL,
  place_offset BIGINT METADATA FROM 'offset' VIRTUAL
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = 'localhost:9092'  -- EDIT brokers
);

CREATE TEMPORARY TABLE any_input WITH (
  'properties.group.id' = 'streameval-join',  -- EDIT name
  'properties.isolation.level' = 'read_committed',
  'properties.auto.offset.reset' = 'earliest',
  'scan.startup.mode' = 'group-offsets'
) LIKE cluster;

CREATE TEMPORARY TABLE any_side (
  id STRING,
  `timestamp` STRING,
  written TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
  -- No time is later than that of its record, so a wrong one cannot end the horizon of others.
  -- One that is unreadable becomes 1970.
  event_time AS LEAST(written, COALESCE(
    CASE
      WHEN `timestamp` IS NULL THEN written
      -- Epoch seconds, milliseconds, microseconds or nanoseconds.
      WHEN TRY_CAST(`timestamp` AS DOUBLE) BETWEEN 1e8 AND 1e19 THEN TO_TIMESTAMP_LTZ(
        CAST(ROUND(
          CAST(`timestamp` AS DOUBLE)
            / POWER(1000, FLOOR((LOG10(CAST(`timestamp` AS DOUBLE)) - 11) / 3))
        ) AS BIGINT),
        3)
      -- RFC 3339, to the second.
      WHEN REGEXP(`timestamp`, '^[-\d]{10}[T ][:\d]{8}(\.\d+)?(Z|[+-](0\d|1[0-4]):[0-5]\d)?\z')
      THEN TO_TIMESTAMP_LTZ(
        REPLACE(LEFT(`timestamp`, 19), 'T', ' '),
        'yyyy-MM-dd HH:mm:ss',
        COALESCE(REGEXP_EXTRACT(`timestamp`, '[+-]\d\d:\d\d$', 0), 'UTC'))
    END,
    TO_TIMESTAMP_LTZ(0, 3))),
  read_time AS PROCTIME(),
  WATERMARK FOR event_time AS event_time - INTERVAL '1' MINUTE
) WITH (
  'format' = 'json',
  'json.ignore-parse-errors' = 'true',
  'scan.watermark.idle-timeout' = '1 min',
  'scan.watermark.alignment.group' = 'sides',
  'scan.watermark.alignment.max-drift' = '1 d'
) LIKE any_input;

CREATE TEMPORARY TABLE predictions (
  -- score DOUBLE,  -- EDIT more fields
  model STRING,
  y_pred STRING
) WITH (
  'topic' = 'predictions'  -- EDIT topics
) LIKE any_side;

CREATE TEMPORARY TABLE labels (
  label STRING
) WITH (
  'topic' = 'labels'  -- EDIT topics
) LIKE any_side;

-- Both sides once more, since the JSON format skips what it cannot parse without counting it.
CREATE TEMPORARY TABLE unparsed (
  message STRING
) WITH (
  'topic' = 'predictions;labels',  -- EDIT topics
  'properties.group.id' = 'streameval-join-unparsed',  -- EDIT name
  'format' = 'raw'
) LIKE any_input;

CREATE TEMPORARY TABLE pairs (
  -- score DOUBLE,  -- EDIT more fields
  id STRING,
  model STRING,
  y_true STRING,
  y_pred STRING,
  `timestamp` TIMESTAMP_LTZ(3),
  rejected STRING
) WITH (
  'topic' = 'pairs',  -- EDIT topics
  'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601',
  'json.encode.ignore-null-fields' = 'true',
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = 'streameval-join',  -- EDIT name
  -- The most that a broker allows by default.
  'properties.transaction.timeout.ms' = '900000'
) LIKE cluster;


-- The checks. An id or a label has 1 to 256 characters, and is no list or object.
-- 7, "7" and 7.0 have one id_key.

CREATE TEMPORARY VIEW checked_predictions AS
SELECT *,
  IF(REGEXP(TRIM(id), '^-?\d+\.0+$'), SPLIT_INDEX(TRIM(id), '.', 0), TRIM(id)) AS id_key,
  REGEXP(TRIM(id), '^[^\[{].{0,255}$')
    AND REGEXP(TRIM(y_pred), '^[^\[{].{0,255}$')
    AND REGEXP(COALESCE(model, ''), '^([^\[{].{0,255})?$')
    AND event_time > TO_TIMESTAMP_LTZ(0, 3) AS usable
FROM predictions;

CREATE TEMPORARY VIEW checked_labels AS
SELECT *,
  IF(REGEXP(TRIM(id), '^-?\d+\.0+$'), SPLIT_INDEX(TRIM(id), '.', 0), TRIM(id)) AS id_key,
  REGEXP(TRIM(id), '^[^\[{].{0,255}$')
    AND REGEXP(TRIM(label), '^[^\[{].{0,255}$')
    AND event_time > TO_TIMESTAMP_LTZ(0, 3) AS usable
FROM labels;

CREATE TEMPORARY VIEW rejects AS
SELECT place_topic, place_partition, place_offset FROM checked_predictions WHERE usable IS NOT TRUE
UNION ALL
SELECT place_topic, place_partition, place_offset FROM checked_labels WHERE usable IS NOT TRUE
UNION ALL
SELECT place_topic, place_partition, place_offset FROM unparsed
WHERE message IS NULL OR message IS NOT JSON OBJECT;


-- The join. Each side keeps only the first message of an id, so no pair is written twice.

CREATE TEMPORARY VIEW first_predictions AS
SELECT * FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY id_key, model ORDER BY read_time) AS turn
  FROM checked_predictions WHERE usable
) WHERE turn = 1;

CREATE TEMPORARY VIEW first_labels AS
SELECT * FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY id_key ORDER BY read_time) AS turn
  FROM checked_labels WHERE usable
) WHERE turn = 1;

CREATE TEMPORARY VIEW joined AS
SELECT
  -- p.score,  -- EDIT more fields
  p.id_key,
  p.model,
  COALESCE(l.label, CAST(NULL AS STRING)) AS y_true,  -- EDIT default label: '0' in place of NULL
  p.y_pred,
  CAST(COALESCE(
    GREATEST(p.event_time, l.event_time),
    p.event_time + INTERVAL '7' DAY(3)  -- EDIT horizon
  ) AS TIMESTAMP_LTZ(3)) AS pair_time
FROM first_predictions AS p
LEFT JOIN first_labels AS l
  ON l.id_key = p.id_key
  AND l.event_time >= p.event_time - INTERVAL '7' DAY(3)  -- EDIT horizon
  AND l.event_time <= p.event_time + INTERVAL '7' DAY(3)  -- EDIT horizon
;

-- A reject has no labels, so streameval counts it as one too.
INSERT INTO pairs
SELECT *, CAST(NULL AS STRING) FROM joined WHERE y_true IS NOT NULL
UNION ALL
SELECT
  -- CAST(NULL AS DOUBLE),  -- EDIT more fields
  CAST(NULL AS STRING), CAST(NULL AS STRING), CAST(NULL AS STRING), CAST(NULL AS STRING),
  CAST(NULL AS TIMESTAMP_LTZ(3)),
  place_topic || '/' || CAST(place_partition AS STRING) || '/' || CAST(place_offset AS STRING)
FROM rejects;
