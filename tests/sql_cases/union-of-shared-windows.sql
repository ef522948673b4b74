WITH by_shop AS (
  SELECT window_end, shop, COUNT(*) AS n
  FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '10' MINUTE)) GROUP BY window_start, window_end, shop
)
(SELECT window_end, shop, n FROM by_shop WHERE n > 30)
UNION ALL
(SELECT window_end, 'quiet', 0 FROM by_shop WHERE n <= 30)
