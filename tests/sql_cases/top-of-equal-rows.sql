WITH shops AS (SELECT shop, CAST(1 AS BIGINT) AS weight, ts FROM orders)
SELECT window_end, shop, rn FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end, weight ORDER BY shop NULLS LAST) AS rn
  FROM TABLE(TUMBLE(TABLE shops, DESCRIPTOR(ts), INTERVAL '10' MINUTES))
) WHERE 2 >= rn
