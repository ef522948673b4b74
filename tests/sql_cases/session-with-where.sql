SELECT window_start, window_end, COUNT(*) AS n
FROM TABLE(SESSION(TABLE orders, DESCRIPTOR(ts), INTERVAL '20' SECONDS))
WHERE amount > 70
GROUP BY window_start, window_end
