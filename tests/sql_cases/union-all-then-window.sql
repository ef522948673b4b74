WITH moves AS (
  SELECT ts, 'sale' AS kind, amount FROM orders WHERE state = 1
  UNION ALL
  SELECT ts, 'refund', -user_id FROM orders WHERE state = 2
)
SELECT window_end, kind, SUM(amount) AS net
FROM TABLE(TUMBLE(TABLE moves, DESCRIPTOR(ts), INTERVAL '10' MINUTE))
GROUP BY window_start, window_end, kind
