SELECT o.id, user_id / 4, amount / 3 AS third, CAST(score AS STRING) AS score_text, CAST(score AS BIGINT) AS whole,
       CAST(state = 1 AS VARCHAR) AS paid, CAST(ts AS STRING) AS local_time, CAST(ts AS DATE) AS `date`,
       CONCAT_WS('/', shop, LPAD(CAST(id AS STRING), 5, '0')) AS reference, ts + INTERVAL '1:30' HOUR TO MINUTE AS due
FROM orders o WHERE o.id BETWEEN 1 AND 12
