SELECT window_end, shop, user_id, place FROM (
  SELECT window_start, window_end, shop, user_id,
         ROW_NUMBER() OVER (PARTITION BY shop, window_end, window_start ORDER BY COUNT(*) DESC, user_id ASC) AS place
  FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '10' MINUTES))
  GROUP BY window_start, window_end, shop, user_id
) ranked WHERE place BETWEEN 2 AND 3 AND shop IS NOT NULL
