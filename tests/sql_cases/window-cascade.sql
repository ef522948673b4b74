WITH fine AS (
  SELECT window_start AS fine_start, window_end AS fine_end, window_time AS rowtime, SUM(amount) AS part
  FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTES))
  GROUP BY shop, window_start, window_end, window_time
)
SELECT window_start, window_end, SUM(part) AS total, MIN(fine_start) AS since
FROM TABLE(HOP(TABLE fine, DESCRIPTOR(rowtime), INTERVAL '5' MINUTES, INTERVAL '10' MINUTES))
GROUP BY window_start, window_end
