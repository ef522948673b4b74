SELECT window_start, window_end, SUM(uv) AS uv
FROM (
  SELECT window_start, window_end, COUNT(DISTINCT user_id) AS uv
  FROM TABLE(CUMULATE(TABLE orders, DESCRIPTOR(ts), INTERVAL '2' MINUTE, INTERVAL '10' MINUTE))
  GROUP BY window_start, window_end, MOD(user_id, 4)
) sliced
GROUP BY window_start, window_end
